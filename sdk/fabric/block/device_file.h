#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "platform/descriptor.h"

namespace crowfly::fabric {

// A regular file or block device, open for reading and writing through the page cache. Any thread may use it.
class DeviceFile {
 public:
  // Throws Error.
  explicit DeviceFile(const std::string& path);

  int descriptor() const { return file_.get(); }
  uint64_t size_bytes() const { return size_bytes_; }
  // A device's logical block size; 4096 for a file.
  uint32_t block_bytes() const { return block_bytes_; }

  // Each returns 0, or an errno value. Reading past the end of a file that has shrunk is ENODATA.
  int read(uint64_t offset, std::span<std::byte> data) const;
  // Never waits for the disk: EAGAIN unless it is known to be all in the cache.
  int read_cached(uint64_t offset, std::span<std::byte> data) const;
  int write(uint64_t offset, std::span<const std::byte> data) const;
  // Has the disk begin on a large write, so that it works while more arrive and a sync has little left to do. Only a
  // sync says whether that succeeded. Older large writes leave the cache, so that a stream of them keeps reusing the
  // same pages, and does not push out what is being read.
  void write_behind(uint64_t offset, uint64_t bytes) const;
  // After a failure the kernel has dropped data, and will not say so again. So writes and syncs then fail, through
  // every DeviceFile of this file, for as long as one is open.
  int sync() const;
  // Gives the blocks back to the file system or the drive, if that can take them.
  int deallocate(uint64_t offset, uint64_t bytes) const;

 private:
  struct Range {
    uint64_t offset = 0;
    uint64_t bytes = 0;
  };

  platform::Descriptor file_;
  std::shared_ptr<std::atomic<int>> sync_failure_;
  bool is_regular_ = false;
  uint64_t size_bytes_ = 0;
  uint32_t block_bytes_ = 4096;
  mutable std::atomic<bool> can_tell_cached_ = true;

  mutable std::mutex mutex_;  // Guards the next two.
  mutable std::deque<Range> recent_writes_;
  mutable uint64_t recent_bytes_ = 0;
};

inline bool means_no_space(int code) { return code == ENOSPC || code == EDQUOT; }

}  // namespace crowfly::fabric
