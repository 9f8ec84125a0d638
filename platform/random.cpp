#include "platform/random.h"

#include <openssl/rand.h>

#include "platform/error.h"

namespace crowfly::platform {

std::string random_bytes(size_t count) {
  std::string bytes(count, '\0');
  if (RAND_bytes(reinterpret_cast<unsigned char*>(bytes.data()), static_cast<int>(count)) != 1) {
    throw Error("OpenSSL has no random bytes to give");
  }
  return bytes;
}

}  // namespace crowfly::platform
