#pragma once

#include <vector>

#include "sdk/engine/aligned_bytes.h"

namespace crowfly::engine {

// Uninitialised memory for the other shards' bytes that rebuilding needs. malloc would map and unmap each piece, which
// costs more than the arithmetic. For one thread.
class SlicePool {
 public:
  // Small enough to stay in the cache.
  static constexpr size_t kSliceBytes = 256 << 10;

  AlignedBytes take(size_t count) {
    if (count != kSliceBytes || spare_.empty()) return aligned_bytes(count);
    AlignedBytes slice = std::move(spare_.back());
    spare_.pop_back();
    return slice;
  }

  void give_back(AlignedBytes slice, size_t count) {
    if (slice && count == kSliceBytes && spare_.size() < kMaxSpare) spare_.push_back(std::move(slice));
  }

 private:
  static constexpr size_t kMaxSpare = 32;

  std::vector<AlignedBytes> spare_;
};

}  // namespace crowfly::engine
