#pragma once

// What a client can tell about an object's place, and about itself.

#include <cstdint>
#include <string>
#include <vector>

#include "crowfly/admin.h"

namespace crowfly {

// One shard. The data shards of a segment share its bytes, a stripe unit to each in turn (see
// docs/reference/protocol.md).
struct Extent {
  uint64_t object_offset = 0;  // Where the object's bytes in this segment start.
  uint64_t length = 0;         // How many of them the segment has.
  unsigned shard = 0;          // From 0.
  unsigned shards = 0;         // Of data.
  uint32_t device = 0;
  std::string jbof;
  std::string subsystem;  // Its NQN.
  uint32_t namespace_id = 0;
  std::string path;          // The device's preferred URL.
  uint64_t first_block = 0;  // Blocks are 4,096 bytes.
  uint64_t blocks = 0;
  unsigned parity = 0;  // The segment's parity shards, which follow its `shards`. With one of those, they are copies.
};

struct ObjectLayout {
  uint64_t size = 0;
  std::string etag;
  std::vector<Extent> extents;
  std::string json;  // The protocol's message.
  std::string version_id{};
};

struct Fallback {
  // To plain S3, counted by calls: "not_crowfly", "no_permission", "no_fabric" or "declined".
  // To a device's next path, as from RDMA to TCP, counted by connections: "next_path".
  std::string reason;
  std::string detail;  // Of the latest.
  uint64_t count = 0;
};

// Totals since the client was made.
struct Stats {
  // Object bytes.
  uint64_t direct_read_bytes = 0;
  uint64_t direct_write_bytes = 0;
  uint64_t gateway_read_bytes = 0;
  uint64_t gateway_write_bytes = 0;
  // What the direct path moved on each transport, with padding and checksum tables.
  uint64_t rdma_bytes = 0;
  uint64_t tcp_bytes = 0;

  uint64_t requests = 0;  // To the endpoint, with retries.
  uint64_t retries = 0;
  uint64_t layouts_fetched = 0;
  uint64_t layouts_reused = 0;
  uint64_t renewals = 0;
  uint64_t holds = 0;
  std::vector<Fallback> fallbacks;
  uint64_t recovered_bytes = 0;  // Read from another copy, or rebuilt from parity, after a failure.
  uint64_t steered_bytes = 0;    // The same, because a device was slow.
  uint64_t hedged_bytes = 0;     // What a slow device had already been asked for, and so was read twice.
  uint64_t kernel_bytes = 0;     // As rdma_bytes, through the kernel's devices.
  uint64_t sidecar_bytes = 0;    // And from a sidecar.
};

}  // namespace crowfly
