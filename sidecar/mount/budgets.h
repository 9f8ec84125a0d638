#pragma once

// What all of a process's mounts share, which bounds their memory and their use of the local disk.

#include <atomic>
#include <cerrno>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "platform/huge_pages.h"
#include "sidecar/mount/call.h"
#include "sidecar/mount/errors.h"

namespace crowfly::sidecar::mount {

// A number of bytes to share out. Any thread may call it.
class Quota {
 public:
  class Share {
   public:
    explicit Share(Quota& quota) : quota_(&quota) {}
    Share(Share&& other) noexcept : quota_(other.quota_), bytes_(std::exchange(other.bytes_, 0)) {}
    Share& operator=(Share&& other) noexcept {
      std::swap(quota_, other.quota_);
      std::swap(bytes_, other.bytes_);
      return *this;
    }
    ~Share() { quota_->used_ -= bytes_; }

    // False, with no change, if there is not enough left.
    bool resize(uint64_t bytes) {
      uint64_t used = quota_->used_;
      do {
        if (bytes > quota_->limit_ - (used - bytes_)) return false;
      } while (!quota_->used_.compare_exchange_weak(used, used - bytes_ + bytes));
      bytes_ = bytes;
      return true;
    }

   private:
    Quota* quota_;
    uint64_t bytes_ = 0;
  };

  explicit Quota(uint64_t limit) : limit_(limit) {}
  uint64_t limit() const { return limit_; }
  uint64_t used() const { return used_; }
  void raise(uint64_t bytes) { limit_ += bytes; }

 private:
  std::atomic<uint64_t> limit_;
  std::atomic<uint64_t> used_ = 0;
};

// Blocks that are used again and again, since malloc would scatter them over its arenas. Any thread may call it.
class BlockPool {
 public:
  struct GiveBack {
    BlockPool* pool = nullptr;
    void operator()(std::byte* bytes) const {
      const std::lock_guard lock(pool->mutex_);
      pool->free_.push_back(bytes);
    }
  };
  using Block = std::unique_ptr<std::byte, GiveBack>;

  // Their pages take no memory until they are used.
  explicit BlockPool(size_t count) : memory_(count * kBlockBytes) {
    while (count > 0) free_.push_back(&memory_.bytes()[--count * kBlockBytes]);
  }

  // Null unless `spared` others stay free.
  Block take(size_t spared = 0) {
    const std::lock_guard lock(mutex_);
    if (free_.size() <= spared) return {nullptr, GiveBack{this}};
    Block block(free_.back(), GiveBack{this});
    free_.pop_back();
    return block;
  }

 private:
  const platform::HugePages memory_;
  std::mutex mutex_;
  std::vector<std::byte*> free_;
};

using Block = BlockPool::Block;

// With a block for each worker, these come to 118 MiB. The rest of the mounts' 128 MiB is for parity and short copies.
inline constexpr size_t kWorkers = 16;
inline constexpr size_t kReadBlocks = 20;
inline constexpr size_t kWriteBlocks = 20;
inline constexpr uint64_t kSmallFileBytes = 6 << 20;
inline constexpr uint64_t kInodeBytes = 14 << 20;
inline constexpr uint64_t kListingBytes = 10 << 20;
inline constexpr uint64_t kOpenBytes = 32 << 20;

struct Budgets {
  Budgets(std::filesystem::path folder, uint64_t spool_bytes, std::function<bool(uint64_t)> take)
      : spool_folder(std::move(folder)), spool(spool_bytes), take_from_cache(std::move(take)) {}

  // Memory for what is open: handles, layouts and folders' pages. Throws Failure.
  Quota::Share take_for_open(uint64_t bytes) {
    constexpr uint64_t kStepBytes = 8 << 20;
    Quota::Share share(open);
    while (!share.resize(bytes)) {
      if (!take_from_cache(kStepBytes))
        throw Failure(ENFILE, "too many files and folders are open; raise --cache-memory to make room for more");
      open.raise(kStepBytes);
    }
    return share;
  }

  const std::filesystem::path spool_folder;
  Quota spool;
  const std::function<bool(uint64_t)> take_from_cache;
  Quota open{kOpenBytes};
  Quota small_files{kSmallFileBytes};
  BlockPool read_blocks{kReadBlocks};
  BlockPool write_blocks{kWriteBlocks};
  std::timed_mutex plain_upload;  // One at a time, since each has buffers of its own.
};

}  // namespace crowfly::sidecar::mount
