#pragma once

#include <csignal>

namespace crowfly::platform {

// For the start of main(). A socket or device that took the number of a closed standard stream would be sent whatever
// the program prints, so this fills each such number with a descriptor on which that use fails.
void occupy_standard_descriptors();

// Also lifts the limit on descriptors, and blocks SIGTERM and SIGINT, which it returns for sigwait(). Call it before
// any thread starts, so that all of them inherit the mask.
sigset_t prepare_server_process();

}  // namespace crowfly::platform
