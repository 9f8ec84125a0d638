#pragma once

#include <functional>
#include <thread>

#include "platform/async/future.h"

namespace crowfly {

// For rare work that blocks.
inline Task<> on_another_thread(std::function<void()> work) {
  Future<> ended;
  const std::jthread thread([&work, done = ended.when_done()] {
    std::exception_ptr error;
    try {
      work();
    } catch (...) {
      error = std::current_exception();
    }
    done(std::move(error));
  });
  co_await ended;
}

}  // namespace crowfly
