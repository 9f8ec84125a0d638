#pragma once

// The messages that store many small objects under one reservation. docs/reference/protocol.md says what each means.

#include "protocol/data/batch.h"
#include "protocol/data/messages.h"

namespace crowfly::protocol {

// So that a run, and each object in it, is one data shard with its checksums in the layout.
inline constexpr uint64_t kMaxRunBytes = layout::kStripeUnitBytes;
static_assert(kMaxRunBytes <= layout::kMaxInlineChecksums * layout::kChunkBytes);

// POST reserve-batch, answered by a Grant that has a segment for each run.
struct ReserveBatchRequest {
  std::string bucket;
  std::vector<uint64_t> runs;  // The bytes of each.
  bool encrypts = false;       // It can.
  bool encrypt_each = false;   // It will, whatever the bucket says.
};

// POST commit-batch.
struct CommitBatchRequest {
  struct Object {
    std::string key;
    std::vector<layout::Segment> segments;
    layout::Checksum checksum;
    std::map<std::string, std::string> headers;
    std::string data_key;
  };

  layout::BlobId reservation;
  std::vector<Object> objects;
};
struct CommitBatchReply {
  std::vector<CommitReply> objects;
};

}  // namespace crowfly::protocol
