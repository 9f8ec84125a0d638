#include "layout/placement.h"

#include <algorithm>
#include <cassert>

namespace crowfly::layout {
namespace {

// Whole stripe units, and room for the table.
constexpr uint64_t kMaxShardBytes = kMaxShardBlocks * kBlockBytes - kStripeUnitBytes;

bool holds(const Segment& segment) {
  for (size_t i = 0; i < segment.shards.size(); ++i) {
    if (shard_blocks(segment.shard_bytes(i)) > std::min(segment.shards[i].extent.blocks, kMaxShardBlocks)) return false;
  }
  return true;
}

// Sets segment.bytes to the most, up to `limit`, that its extents hold.
void fill(Segment& segment, uint64_t limit) {
  segment.bytes = limit;
  if (holds(segment)) return;
  uint64_t fits = 0;
  uint64_t too_many = divide_up(limit, kChunkBytes);
  while (too_many - fits > 1) {
    const uint64_t chunks = (fits + too_many) / 2;
    segment.bytes = chunks * kChunkBytes;
    (holds(segment) ? fits : too_many) = chunks;
  }
  segment.bytes = fits * kChunkBytes;
}

}  // namespace

SegmentDemand segment_demand(uint64_t bytes, size_t devices) {
  assert(bytes > 0 && devices > 0);
  Segment segment{.bytes = bytes};
  segment.shards.resize(std::min<uint64_t>({devices, divide_up(bytes, kStripeUnitBytes), kMaxSegmentShards}));
  return {segment.shards.size(), shard_blocks(std::min(segment.shard_bytes(0), kMaxShardBytes))};
}

Fit fit_segment(std::vector<Extent> offers, uint64_t blob_offset, uint64_t bytes) {
  // A stripe is as short as its shortest shard, so fewer, longer extents may hold more than all of them.
  std::stable_sort(offers.begin(), offers.end(), [](const Extent& a, const Extent& b) { return a.blocks > b.blocks; });
  Segment trial{.offset = blob_offset};
  Segment best;
  for (const Extent& offer : offers) {
    trial.shards.push_back({offer});
    fill(trial, bytes);
    if (trial.bytes > 0 && trial.bytes >= best.bytes) best = trial;
  }

  Fit fit;
  fit.unused.assign(offers.begin() + static_cast<ptrdiff_t>(best.shards.size()), offers.end());
  if (best.bytes > 0) {
    for (const Extent& tail : shorten(best, best.bytes)) fit.unused.push_back(tail);
    fit.segment = std::move(best);
  }
  return fit;
}

std::vector<Extent> shorten(Segment& segment, uint64_t bytes) {
  assert(bytes <= segment.bytes);
  segment.bytes = bytes;
  std::vector<Extent> unused;
  for (size_t i = 0; i < segment.shards.size(); ++i) {
    Extent& extent = segment.shards[i].extent;
    const uint64_t needed = shard_blocks(segment.shard_bytes(i), segment.chunk_bytes);
    if (needed < extent.blocks) unused.push_back({extent.device, extent.first_block + needed, extent.blocks - needed});
    extent.blocks = needed;
  }
  // Shards go empty only when there is a single stripe, which lies the same without them.
  std::erase_if(segment.shards, [](const Shard& shard) { return shard.extent.blocks == 0; });
  return unused;
}

}  // namespace crowfly::layout
