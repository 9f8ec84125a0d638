#pragma once

#include <cstdint>
#include <string_view>

#include "platform/text.h"
#include "sidecar/cache/chunk_key.h"

namespace crowfly::sidecar {

// Rendezvous hashing: a run of chunks belongs to the peer that scores highest for it. When a peer comes or goes, only
// its own runs move. Peers of different releases must score alike, or they would cache everything twice.

inline uint64_t peer_hash(std::string_view address) { return layout::crc64nvme(platform::bytes_of(address)); }

// A run is a stripe unit of one shard.
inline uint64_t run_hash(protocol::ChunkRange range) {
  range.offset -= range.offset % layout::kStripeUnitBytes;
  range.bytes = kEntryBytes;
  return ChunkKey::of(range, 0).hash();
}

inline uint64_t score(uint64_t peer, uint64_t run) { return ChunkKey::mixed(peer ^ run); }

}  // namespace crowfly::sidecar
