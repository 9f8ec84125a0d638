#pragma once

#include <csignal>
#include <string>

#include "daemon/log.h"

namespace crowfly::daemon {

// Sets up the signals, the heap and the log of a server. Make it before any thread starts.
class Process {
 public:
  Process(const char* name, const LogSettings& log);

  // Tells standard output and systemd that it is ready, and waits for SIGTERM or SIGINT.
  void wait_for_stop(const std::string& served) const;

 private:
  const char* name_;
  sigset_t stop_signals_;
};

}  // namespace crowfly::daemon
