#include "sdk/fabric/block/lane.h"

#include <algorithm>
#include <system_error>

#include "platform/thread.h"

namespace crowfly::fabric {

Lane::~Lane() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Lane::add(std::span<const Command> commands) {
  std::unique_lock lock(mutex_);
  const size_t wanted = std::min(shape_.max_threads, busy_threads_ + waiting_.size() + commands.size());
  try {
    while (threads_.size() < wanted) threads_.push_back(platform::start_thread(shape_.name, [this] { serve(); }));
  } catch (const std::system_error&) {
    if (threads_.empty()) throw;
  }
  waiting_.insert(waiting_.end(), commands.begin(), commands.end());
  const size_t to_wake = std::min(commands.size(), threads_.size() - busy_threads_);
  lock.unlock();
  for (size_t woken = 0; woken < to_wake; ++woken) changed_.notify_one();
}

void Lane::serve() {
  std::vector<Command> batch;
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return stopping_ || !waiting_.empty(); });
    if (stopping_) return;
    batch.clear();
    size_t bytes = 0;
    do {
      bytes += batch.emplace_back(waiting_.front()).data.size();
      waiting_.pop_front();
    } while (!waiting_.empty() && bytes + waiting_.front().data.size() <= shape_.batch_bytes);
    ++busy_threads_;
    lock.unlock();
    work_(batch);
    lock.lock();
    --busy_threads_;
  }
}

}  // namespace crowfly::fabric
