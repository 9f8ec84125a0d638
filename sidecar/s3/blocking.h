#pragma once

#include "platform/async/future.h"
#include "sdk/client/task_pool.h"

namespace crowfly::sidecar::s3 {

// Starts work that may block, for a network thread to await. What it refers to must outlive it.
inline Future<> run_on(client::TaskPool& pool, std::function<void()> work) {
  Future<> ended;
  const auto task = [work = std::move(work), done = ended.when_done()] {
    std::exception_ptr error;
    try {
      work();
    } catch (...) {
      error = std::current_exception();
    }
    done(std::move(error));
  };
  pool.submit(task, {});
  return ended;
}

}  // namespace crowfly::sidecar::s3
