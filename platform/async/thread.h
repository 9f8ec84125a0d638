#pragma once

#include <functional>
#include <thread>

#include "platform/async/future.h"

namespace crowfly {

// For another thread to call: it does the work, and delivers the outcome.
inline std::function<void()> delivering_to(const Future<>& ended, std::function<void()> work) {
  return [work = std::move(work), done = ended.when_done()] {
    std::exception_ptr error;
    try {
      work();
    } catch (...) {
      error = std::current_exception();
    }
    done(std::move(error));
  };
}

// For rare work that blocks.
inline Task<> on_another_thread(std::function<void()> work) {
  Future<> ended;
  const std::jthread thread(delivering_to(ended, std::move(work)));
  co_await ended;
}

}  // namespace crowfly
