#pragma once

#include <functional>
#include <string>

#include "gateway/settings.h"

namespace crowfly::gateway {

// What the gateway needs of the process that it runs in.
struct Supervisor {
  std::function<void(const std::string& addresses)> wait_for_stop;  // Called once it is serving.
  std::function<void()> ask_to_stop;                                // From any thread.
};

// Puts the parts together, serves until it is told to stop, and takes them apart in order.
void serve(const Settings& settings, const Supervisor& supervisor);

}  // namespace crowfly::gateway
