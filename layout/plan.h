#pragma once

#include <cstdint>
#include <vector>

#include "layout/layout.h"

namespace crowfly::layout {

inline constexpr uint64_t kMaxTransferBytes = 1 << 20;

// Whole chunks of one shard: the least that can be verified.
struct Transfer {
  const Segment* segment = nullptr;
  size_t shard_index = 0;
  uint64_t shard_offset = 0;  // On a chunk boundary.
  uint64_t bytes = 0;         // To a chunk boundary or the shard's end; at most kMaxTransferBytes.

  // Of those bytes, `wanted` from `skipped` on are the caller's, at `buffer_offset` in its buffer.
  uint64_t skipped = 0;
  uint64_t wanted = 0;
  uint64_t buffer_offset = 0;

  const BlobVersion* blob = nullptr;  // Set by the plan of an object's range,
  std::string_view key;               // as is this.

  uint64_t stripe() const { return shard_offset / segment->stripe_unit_bytes; }
  const Shard& shard() const { return segment->shards[shard_index]; }
  uint64_t device_offset() const { return shard().extent.offset_bytes() + shard_offset; }
  uint64_t device_bytes() const { return round_up(bytes, kBlockBytes); }
  uint64_t first_chunk() const { return shard_offset / segment->chunk_bytes; }
  // Whether the device's blocks are exactly the caller's bytes. If not, this is one chunk, which must be bounced.
  bool in_place() const { return wanted == device_bytes(); }
};

// The transfers that make up a range of an object, in order. They point into the layout.
// Requires a valid layout that covers the range.
std::vector<Transfer> plan(const Layout& layout, uint64_t offset, uint64_t length);
void plan(const Layout& layout, uint64_t offset, uint64_t length, std::vector<Transfer>& transfers);  // Appends.

// The same for a range of a blob, within one segment. It appends to `transfers`.
void plan(const Segment& segment, uint64_t offset, uint64_t length, uint64_t buffer_offset,
          std::vector<Transfer>& transfers);

// Where to end a read from `offset` of about `length` bytes, or more if one stripe is longer. To cut a coded stripe
// would mean fetching parts of it twice when a shard is lost. Requires that the layout covers the byte after those.
uint64_t good_cut(const Layout& layout, uint64_t offset, uint64_t length);

}  // namespace crowfly::layout
