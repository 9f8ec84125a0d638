#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

namespace crowfly::client {

// Threads for plain S3 requests that run side by side. They start as they are needed.
class TaskPool {
 public:
  ~TaskPool();  // Runs what is queued first.

  // Blocks while the queue is full, so a task must not call it.
  std::future<void> submit(std::function<void()> task);

 private:
  void run();

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_room_;
  std::deque<std::packaged_task<void()>> queue_;
  size_t idle_threads_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace crowfly::client
