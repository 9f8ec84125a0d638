#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "layout/layout.h"
#include "layout/redundancy.h"

namespace crowfly::layout {

struct Fit {
  std::optional<Segment> segment;  // Nothing, if the offers hold neither all of the bytes nor one chunk.
  std::vector<Extent> unused;
};

// Places the next segment of a blob that has `bytes` to go. The caller asks each device that it names for space.
class Placer {
 public:
  // `rotation` chooses the device to start on. The pool must outlive it.
  Placer(const Pool& pool, const Scheme& scheme, std::set<DeviceId> avoided, uint64_t bytes, uint64_t rotation,
         bool is_encrypted = false);

  uint64_t blocks_each() const { return blocks_each_; }
  std::optional<DeviceId> next_device();  // Nothing once there are offers enough, or every device has been named.
  void take_offer(const Extent& extent);  // From the device that was last named; at most blocks_each().

  // The longest segment that the offers can hold, with all its parity. One that is shorter than `bytes` is whole
  // chunks.
  Fit fit(uint64_t blob_offset);

 private:
  struct Offer {
    Extent extent;
    size_t jbof = 0;
  };

  const Pool& pool_;
  const Scheme scheme_;
  const std::set<DeviceId> avoided_;
  const uint64_t bytes_;
  const uint64_t rotation_;
  const bool is_encrypted_;
  size_t shards_wanted_ = 0;  // That is, offers of the full length which are still wanted.
  uint64_t blocks_each_ = 0;
  size_t named_ = 0;
  size_t place_ = 0;
  std::vector<size_t> ample_in_jbof_;
  std::vector<Offer> offers_;
};

// Ends a segment after `bytes`, leaving those where they were. Returns the blocks that it no longer needs.
std::vector<Extent> shorten(Segment& segment, uint64_t bytes);

}  // namespace crowfly::layout
