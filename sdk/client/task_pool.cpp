#include "sdk/client/task_pool.h"

#include "sdk/fabric/os/thread.h"

namespace crowfly::client {
namespace {

constexpr size_t kMaxThreads = 16;
constexpr size_t kMaxQueued = 4096;

}  // namespace

TaskPool::~TaskPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  has_work_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

std::future<void> TaskPool::submit(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  has_room_.wait(lock, [this] { return queue_.size() < kMaxQueued; });
  if (queue_.size() >= idle_threads_ && threads_.size() < kMaxThreads) {
    threads_.push_back(fabric::start_thread("crowfly-s3", [this] { run(); }));
  }
  has_work_.notify_one();
  return queue_.emplace_back(std::move(task)).get_future();
}

void TaskPool::run() {
  while (true) {
    std::unique_lock lock(mutex_);
    ++idle_threads_;
    has_work_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    --idle_threads_;
    if (queue_.empty()) return;
    std::packaged_task<void()> task = std::move(queue_.front());
    queue_.pop_front();
    has_room_.notify_one();
    lock.unlock();
    task();
  }
}

}  // namespace crowfly::client
