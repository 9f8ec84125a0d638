#include "sdk/client/http/openssl_call.h"

#include <openssl/crypto.h>

#include "platform/random.h"

namespace crowfly::client {
namespace {

// OpenSSL frees a thread's state as the thread ends, under a lock. This runs first, and leaves it nothing to do.
struct ThreadEnd {
  ~ThreadEnd() {
    const platform::NoFork no_fork;
    OPENSSL_thread_stop();
  }
};

}  // namespace

OpenSslCall::OpenSslCall() { thread_local const ThreadEnd kThreadEnd; }

std::string random_bytes(size_t count) {
  const OpenSslCall call;
  return platform::random_bytes(count);
}

}  // namespace crowfly::client
