#pragma once

#include <functional>
#include <thread>

namespace crowfly::platform {

// Starts a thread that takes no signals: those of the process go to the program's own threads, and the SIGPIPE of
// sendfile(2), which has no flag to suppress it, is dropped. The name has at most 15 characters.
std::thread start_thread(const char* name, std::function<void()> body);

}  // namespace crowfly::platform
