#include "platform/random.h"

#include <openssl/rand.h>

#include <random>

#include "platform/error.h"

namespace crowfly::platform {

std::string random_bytes(size_t count) {
  std::string bytes(count, '\0');
  if (RAND_bytes(reinterpret_cast<unsigned char*>(bytes.data()), static_cast<int>(count)) != 1) {
    throw Error("OpenSSL has no random bytes to give");
  }
  return bytes;
}

std::chrono::milliseconds jittered(std::chrono::milliseconds delay) {
  thread_local std::minstd_rand random(std::random_device{}());
  return std::chrono::milliseconds(std::uniform_int_distribution<int64_t>(delay.count() / 2, delay.count())(random));
}

}  // namespace crowfly::platform
