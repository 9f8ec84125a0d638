#pragma once

#include <atomic>
#include <cstddef>
#include <exception>

#include "sdk/engine/error.h"

namespace crowfly::engine {

// Calls `done`, with the first error if there was one, when a number of steps have ended. Any thread may end one.
class Countdown {
 public:
  Countdown(size_t steps, Done done) : left_(steps), done_(std::move(done)) {}

  bool failed() const { return failed_; }

  // True for the last.
  bool end_step(const std::exception_ptr& error) {
    if (error && !failed_.exchange(true)) error_ = error;
    if (--left_ > 0) return false;
    done_(std::move(error_));
    return true;
  }

 private:
  std::atomic<size_t> left_;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
  Done done_;
};

}  // namespace crowfly::engine
