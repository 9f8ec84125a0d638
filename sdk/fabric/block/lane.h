#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "sdk/fabric/queue.h"

namespace crowfly::fabric {

// Threads that run one kind of blocking command, in batches. They start when they are first needed.
class Lane {
 public:
  struct Shape {
    const char* name = nullptr;
    size_t max_threads = 1;
    size_t batch_bytes = 0;  // A thread takes one command, and then more while they fit in this.
  };
  using Work = std::function<void(std::span<const Command>)>;

  Lane(Shape shape, Work work) : shape_(shape), work_(std::move(work)) {}
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  // Waits for the batches that have begun, and drops the rest.
  ~Lane();

  // Throws std::system_error, having taken nothing, if the lane has no thread and cannot start one.
  void add(std::span<const Command> commands);

 private:
  void serve();

  const Shape shape_;
  const Work work_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Command> waiting_;
  size_t busy_threads_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace crowfly::fabric
