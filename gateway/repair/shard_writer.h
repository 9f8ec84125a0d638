#pragma once

#include <functional>
#include <map>

#include "gateway/blobs/read_leases.h"
#include "gateway/space/arenas.h"

namespace crowfly::gateway {

// Some of a blob has too few good shards.
class Unreadable : public Error {
 public:
  explicit Unreadable(const std::string& cause) : Error(Code::service_unavailable, cause) {}
};

// The stored bytes of one segment. Ciphertext comes with its tags, so repair needs no key.
struct SegmentReader {
  // Whole chunks. Throws Unreadable, or Error if the lease was lost.
  Task<> read(uint64_t offset, std::span<std::byte> into, std::span<layout::Tag> tags) const;

  engine::Engine& engine;
  ReadLeases& leases;
  LeasedLayout& leased;
  engine::Share share;
  std::function<void(uint64_t bytes)> pace;  // Told before so many bytes are read.
};

using ShardPlaces = std::map<size_t, Arenas::Offer>;  // By index in the segment.

// Writes some of a segment's shards again in other places, and flushes them. Gives the segment with those in place of
// the old. `has_absent_shards` says that a read is likely to cost a whole stripe. Requires layout::has_usual_tables().
Task<layout::Segment> write_shards(const SegmentReader& reader, layout::Segment segment, const ShardPlaces& places,
                                   bool has_absent_shards);

}  // namespace crowfly::gateway
