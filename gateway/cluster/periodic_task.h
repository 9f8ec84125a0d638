#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <thread>

#include "platform/async/task.h"

namespace crowfly::gateway {

// Does some work again and again, on a thread of its own, until it is destroyed. A failure is logged.
class PeriodicTask {
 public:
  PeriodicTask(std::string name, std::chrono::milliseconds pause, std::function<Task<>()> work);

 private:
  std::jthread thread_;
};

}  // namespace crowfly::gateway
