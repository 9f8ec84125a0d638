#pragma once

#include <chrono>
#include <span>
#include <stop_token>

#include "layout/layout.h"
#include "sdk/engine/error.h"
#include "sdk/engine/share.h"

namespace crowfly::engine {

// A run of one shard's extent: whole chunks, or a checksum table.
struct ChunkRequest {
  const layout::BlobVersion& blob;
  const layout::Segment& segment;
  size_t shard;
  uint64_t offset;            // In the extent.
  std::span<std::byte> into;  // Host memory, of a multiple of the source's block_bytes().
  bool fails_fast;            // Another shard would do, so it should not wait for one that is down or slow.
  const std::stop_token& stop;
  const Share& share;

  const layout::Extent& extent() const { return segment.shards[shard].extent; }
};

// Where stored bytes come from. A source need not check them: all that it gives goes through the decode stage.
class ChunkSource {
 public:
  virtual ~ChunkSource() = default;

  // Fills `into` with the bytes as they are stored. The request itself lasts only for the call. A stop ends it soon, as
  // Fault::cancelled.
  virtual void fetch(const ChunkRequest& request, Done done) = 0;
  virtual uint64_t block_bytes() const { return 1; }

  // What it gave did not match its checksum. A cache drops that, and gives the source to ask instead.
  virtual ChunkSource* discard(const ChunkRequest& /*request*/) { return nullptr; }
  // A fetch failed, or what it gave did not match its checksum.
  virtual void note_failure(const layout::BlobVersion& /*blob*/, const std::exception_ptr& /*error*/) {}

  // For a reader that has a choice of shards: whether to leave out a device's, and how long it has kept others waiting.
  virtual bool avoids(layout::DeviceId /*device*/) { return false; }
  virtual std::chrono::steady_clock::duration longest_wait(layout::DeviceId /*device*/) const { return {}; }
};

}  // namespace crowfly::engine
