#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "layout/layout.h"
#include "sdk/engine/aligned_bytes.h"

namespace crowfly::engine {

// Uninitialised memory for the chunks that cannot land in their destination. For one thread.
class BouncePool {
 public:
  struct Bounce {
    AlignedBytes storage;
    std::span<std::byte> bytes;
  };

  Bounce take(size_t count) {
    Bounce bounce;
    if (count > layout::kChunkBytes || spare_.empty()) {
      bounce.storage = aligned_bytes(std::max<size_t>(count, layout::kChunkBytes) + 2 * kOffsetBytes);
    } else {
      bounce.storage = std::move(spare_.back());
      spare_.pop_back();
    }
    bounce.bytes = {&bounce.storage[kOffsetBytes], count};
    return bounce;
  }

  // A larger one is the taker's to keep.
  static bool is_pooled(const Bounce& bounce) { return bounce.storage && bounce.bytes.size() <= layout::kChunkBytes; }
  void give_back(Bounce bounce) {
    if (spare_.size() < kMaxSpare) spare_.push_back(std::move(bounce.storage));
  }

 private:
  // Half a page, so that neither the copy in nor the one out to a block of malloc's is slow (see aligned_bytes.h).
  static constexpr size_t kOffsetBytes = 2048;
  static constexpr size_t kMaxSpare = 64;

  std::vector<AlignedBytes> spare_;
};

}  // namespace crowfly::engine
