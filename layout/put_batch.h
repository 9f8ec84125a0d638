#pragma once

// The messages that store many small objects under one reservation. docs/protocol.md says what each means.

#include "layout/batch.h"
#include "layout/messages.h"

namespace crowfly::layout {

// So that a run, and each object in it, is one data shard with its checksums in the layout.
inline constexpr uint64_t kMaxRunBytes = kStripeUnitBytes;
static_assert(kMaxRunBytes <= kMaxInlineChecksums * kChunkBytes);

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
    std::vector<Segment> segments;
    Checksum checksum;
    std::map<std::string, std::string> headers;
    std::string data_key;
  };

  BlobId reservation;
  std::vector<Object> objects;
};
struct CommitBatchReply {
  std::vector<CommitReply> objects;
};

}  // namespace crowfly::layout
