#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <list>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

namespace crowfly::client {

// Threads for blocking calls that run side by side, such as plain S3 requests. They start as they are needed.
class TaskPool {
 public:
  ~TaskPool();  // Runs what is queued first.

  // Blocks while the queue is full, so a task must not call it. A stop ends that wait by throwing Error.
  std::future<void> submit(std::function<void()> task, const std::stop_token& stop);
  // Waits for a task's future. One that was stopped before it began fails as cancelled, however busy the threads are.
  void await(const std::future<void>& done);

 private:
  struct Queued {
    std::function<void()> task;
    std::stop_token stop;
    std::promise<void> done;
  };

  static void run_one(Queued queued);
  void run();

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable_any has_room_;
  std::list<Queued> queue_;
  size_t idle_threads_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace crowfly::client
