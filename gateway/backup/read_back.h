#pragma once

#include <set>

#include "gateway/async/task.h"
#include "sdk/engine/engine.h"

namespace crowfly::gateway {

struct ReadBack {
  layout::BlobVersion blob;
  std::vector<layout::Segment> segments;
  std::set<layout::DeviceId> skipped;
  engine::Share share;
  std::stop_token stop;
};

// Reads and verifies each shard by itself, so that no other stands in for it. Throws engine::Error.
Task<> read_back(engine::Engine& engine, ReadBack what);

}  // namespace crowfly::gateway
