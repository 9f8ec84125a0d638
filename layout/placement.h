#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "layout/layout.h"

namespace crowfly::layout {

// The space to look for, for the next segment of a blob that has `bytes` to go.
struct SegmentDemand {
  size_t shards = 0;
  uint64_t blocks_each = 0;
};
SegmentDemand segment_demand(uint64_t bytes, size_t devices);

struct Fit {
  std::optional<Segment> segment;  // Nothing, if the offers hold neither all of the bytes nor one chunk.
  std::vector<Extent> unused;
};

// The longest segment, of at most `bytes`, that extents on different devices can hold. A shorter one is whole chunks.
Fit fit_segment(std::vector<Extent> offers, uint64_t blob_offset, uint64_t bytes);

// Ends a segment after `bytes`, leaving those where they were. Returns the blocks that it no longer needs.
std::vector<Extent> shorten(Segment& segment, uint64_t bytes);

}  // namespace crowfly::layout
