#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "sidecar/cache/chunk_key.h"

namespace crowfly::sidecar {

// The threads that wait for the cache's drive. Any thread may call it, and no call blocks.
class DiskQueue {
 public:
  explicit DiskQueue(std::function<void(const ChunkKey&)> write);
  ~DiskQueue();  // Finishes what is queued.

  void run(std::function<void()> task);  // Ahead of the writes.
  // Only the key waits, so a slow drive costs neither memory nor a reader's time. If too many wait, it is dropped.
  void write_behind(const ChunkKey& key);

 private:
  void work();

  const std::function<void(const ChunkKey&)> write_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::deque<std::function<void()>> tasks_;
  std::deque<ChunkKey> unwritten_;
  size_t writers_ = 0;
  bool is_stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace crowfly::sidecar
