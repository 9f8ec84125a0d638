#include "gateway/catalog/db/job.h"

namespace crowfly::gateway {

// A transaction holds every row that it changes, and other writers wait for it.
constexpr size_t kKeysPerBatch = 4'000;

void JobQueue::push(std::unique_ptr<Job> job) {
  std::unique_lock lock(mutex_);
  jobs_.push_back(std::move(job));
  const bool was_empty = jobs_.size() == 1;
  lock.unlock();
  if (was_empty) pushed_.notify_one();
}

Jobs JobQueue::take(size_t most) {
  std::unique_lock lock(mutex_);
  pushed_.wait(lock, [this] { return closed_ || !jobs_.empty(); });
  Jobs batch;
  for (size_t keys = 0; !jobs_.empty() && batch.size() < most && keys < kKeysPerBatch; jobs_.pop_front()) {
    keys += batch.emplace_back(std::move(jobs_.front()))->keys();
  }
  if (!jobs_.empty()) pushed_.notify_one();
  return batch;
}

Jobs JobQueue::take_waiting() {
  const std::lock_guard lock(mutex_);
  Jobs waiting(std::make_move_iterator(jobs_.begin()), std::make_move_iterator(jobs_.end()));
  jobs_.clear();
  return waiting;
}

void JobQueue::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  pushed_.notify_all();
}

}  // namespace crowfly::gateway
