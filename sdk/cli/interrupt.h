#pragma once

#include <stop_token>
#include <thread>

namespace crowfly::cli {

// While it lives, SIGINT, SIGTERM and SIGHUP trigger a stop token, so that the command can clean up; a second signal
// ends the process at once. At most one may exist, on the main thread.
class Interrupt {
 public:
  Interrupt();
  Interrupt(const Interrupt&) = delete;
  Interrupt& operator=(const Interrupt&) = delete;
  ~Interrupt();

  std::stop_token token() const { return stop_.get_token(); }

  // The signal that came, or 0. It is set a moment before the token is triggered.
  static int signal_number();

 private:
  std::stop_source stop_;
  std::jthread watcher_;
};

}  // namespace crowfly::cli
