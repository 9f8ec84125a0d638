#pragma once

#include <vector>

#include "crowfly/streams.h"
#include "sdk/engine/aligned_bytes.h"

namespace crowfly::client {

// One read that serves one or more of the caller's ranges.
class MergedRead {
 public:
  explicit MergedRead(const ReadRange& range)
      : offset_(range.offset), buffer_(range.buffer), bytes_(range.buffer.size()) {}

  // False if the range is better read by itself. Requires that it starts no earlier than those before.
  bool absorb(const ReadRange& range);

  uint64_t offset() const { return offset_; }
  uint64_t own_bytes() const { return parts_.empty() ? 0 : bytes_; }  // The memory that buffer() takes.
  uint64_t wanted_bytes() const;
  std::span<std::byte> buffer();
  void deliver() const;  // Once buffer() is filled.

 private:
  uint64_t offset_;
  std::span<std::byte> buffer_;
  uint64_t bytes_;
  std::vector<ReadRange> parts_;  // Empty while the caller's one buffer will do.
  engine::AlignedBytes memory_;
};

// Leaves out empty ranges.
std::vector<MergedRead> merge_near(std::vector<ReadRange> ranges);

}  // namespace crowfly::client
