#pragma once

#include <csignal>
#include <cstdlib>
#include <string>

namespace crowfly::platform {

// For the start of main(). A socket or device that took the number of a closed standard stream would be sent whatever
// the program prints, so this fills each such number with a descriptor on which that use fails.
void occupy_standard_descriptors();

// Also lifts the limit on descriptors, and blocks SIGTERM and SIGINT, which it returns for sigwait(). Call it before
// any thread starts, so that all of them inherit the mask.
sigset_t prepare_server_process();

// Of the environment. Empty if it is not set.
inline std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace crowfly::platform
