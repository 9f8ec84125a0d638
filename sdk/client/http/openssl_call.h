#pragma once

#include <string>

#include "platform/fork.h"

namespace crowfly::client {

// Keeps a fork from catching one of OpenSSL's locks held, for which a child would wait for ever. Wrap each call that
// may take one, and never a wait.
class OpenSslCall {
 public:
  OpenSslCall();

 private:
  platform::NoFork no_fork_;
};

std::string random_bytes(size_t count);  // The platform's, as such a call.

}  // namespace crowfly::client
