#pragma once

#include <span>
#include <stop_token>

#include "protocol/data/chunks.h"
#include "sdk/engine/error.h"

namespace crowfly::engine {

using protocol::ChunkRange;

struct StoredRead {
  ChunkRange range;
  std::span<std::byte> into;  // As long as the range.
  bool fails_fast = false;    // Another shard would do.
  std::stop_token stop;
};

// Stands between a read and the devices, as a sidecar's cache does. The engine verifies all that it gives. Any thread
// may call it, no call blocks, and it may answer on any thread.
class ChunkCache {
 public:
  virtual ~ChunkCache() = default;

  // After Fault::uncached, the engine reads the device itself. A stop ends it soon.
  virtual void fetch(const StoredRead& read, Done done) = 0;
  // What it gave did not match its checksums.
  virtual void discard(const ChunkRange& range) = 0;
};

}  // namespace crowfly::engine
