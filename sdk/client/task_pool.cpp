#include "sdk/client/task_pool.h"

#include "platform/thread.h"
#include "sdk/client/clock.h"

namespace crowfly::client {
namespace {

constexpr size_t kMaxThreads = 16;
constexpr size_t kMaxQueued = 4096;
constexpr std::chrono::milliseconds kStopCheckInterval{100};

}  // namespace

TaskPool::~TaskPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  has_work_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

std::future<void> TaskPool::submit(std::function<void()> task, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  has_room_.wait(lock, stop, [this] { return queue_.size() < kMaxQueued; });
  throw_if_stopped(stop);
  if (queue_.size() >= idle_threads_ && threads_.size() < kMaxThreads) {
    threads_.push_back(platform::start_thread("crowfly-s3", [this] { run(); }));
  }
  has_work_.notify_one();
  return queue_.emplace_back(Queued{std::move(task), stop}).done.get_future();
}

void TaskPool::await(const std::future<void>& done) {
  while (done.wait_for(kStopCheckInterval) != std::future_status::ready) {
    const std::lock_guard lock(mutex_);
    for (auto queued = queue_.begin(); queued != queue_.end();) {
      if (!queued->stop.stop_requested()) {
        ++queued;
        continue;
      }
      run_one(std::move(*queued));  // Which only fails it.
      queued = queue_.erase(queued);
      has_room_.notify_one();
    }
  }
}

void TaskPool::run_one(Queued queued) {
  try {
    throw_if_stopped(queued.stop);
    queued.task();
    queued.done.set_value();
  } catch (...) {
    queued.done.set_exception(std::current_exception());
  }
}

void TaskPool::run() {
  while (true) {
    std::unique_lock lock(mutex_);
    ++idle_threads_;
    has_work_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    --idle_threads_;
    if (queue_.empty()) return;
    Queued queued = std::move(queue_.front());
    queue_.pop_front();
    has_room_.notify_one();
    lock.unlock();
    run_one(std::move(queued));
  }
}

}  // namespace crowfly::client
