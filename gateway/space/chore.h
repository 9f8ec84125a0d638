#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <thread>

#include "gateway/async/task.h"

namespace crowfly::gateway {

// Does some work again and again, on a thread of its own, until it is destroyed. A failure is logged.
class Chore {
 public:
  Chore(std::string name, std::chrono::milliseconds pause, std::function<Task<>()> work);

 private:
  std::jthread thread_;
};

}  // namespace crowfly::gateway
