#include "sidecar/cache/disk_queue.h"

#include "platform/thread.h"

namespace crowfly::sidecar {
namespace {

constexpr size_t kDiskThreads = 8;
constexpr size_t kMostWriters = 2;  // The kernel holds writers back while the drive is behind, and reads must go on.
constexpr size_t kMostUnwritten = 1 << 17;

}  // namespace

DiskQueue::DiskQueue(std::function<void(const ChunkKey&)> write) : write_(std::move(write)) {
  while (threads_.size() < kDiskThreads) threads_.push_back(platform::start_thread("crowfly-disk", [this] { work(); }));
}

DiskQueue::~DiskQueue() {
  std::unique_lock lock(mutex_);
  is_stopping_ = true;
  lock.unlock();
  has_work_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void DiskQueue::run(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  has_work_.notify_one();
}

void DiskQueue::write_behind(const ChunkKey& key) {
  const std::lock_guard lock(mutex_);
  if (unwritten_.size() < kMostUnwritten) unwritten_.push_back(key);
  if (writers_ < kMostWriters) has_work_.notify_one();
}

void DiskQueue::work() {
  for (std::unique_lock lock(mutex_);;) {
    if (!tasks_.empty()) {
      std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      std::exchange(task, nullptr)();
      lock.lock();
    } else if (!unwritten_.empty() && writers_ < kMostWriters) {
      const ChunkKey key = unwritten_.front();
      unwritten_.pop_front();
      ++writers_;
      lock.unlock();
      write_(key);
      lock.lock();
      --writers_;
    } else if (is_stopping_) {
      return;
    } else {
      has_work_.wait(lock);
    }
  }
}

}  // namespace crowfly::sidecar
