#pragma once

#include "platform/async/thread.h"
#include "sdk/client/task_pool.h"

namespace crowfly::sidecar::s3 {

// Starts work that may block, for a network thread to await. What it refers to must outlive it.
inline Future<> run_on(client::TaskPool& pool, std::function<void()> work) {
  Future<> ended;
  pool.submit(delivering_to(ended, std::move(work)), {});
  return ended;
}

}  // namespace crowfly::sidecar::s3
