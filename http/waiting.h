#pragma once

// Lets a handler wait for a descriptor of its own, or for a while, without blocking its network thread.

#include <chrono>
#include <memory>

#include "platform/async/task.h"

namespace crowfly::http {

// Make and use it on one network thread. One coroutine may wait to read while another waits to write.
class Readiness {
 public:
  explicit Readiness(int descriptor);  // Which must outlive it.
  ~Readiness();                        // Requires that nothing waits.

  // These also return at an error or a hang-up, and after `longest`. False in that last case.
  Task<bool> readable(std::chrono::milliseconds longest);
  Task<bool> writable(std::chrono::milliseconds longest);

 private:
  class Watched;
  std::unique_ptr<Watched> watched_;
};

Task<> pause(std::chrono::milliseconds duration);

}  // namespace crowfly::http
