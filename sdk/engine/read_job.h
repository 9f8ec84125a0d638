#pragma once

#include <memory>
#include <span>
#include <stop_token>
#include <vector>

#include "sdk/engine/engine.h"

namespace crowfly::engine {

// A short job runs on workers[first_worker], a long one on them all.
void start_reads(std::span<const Read> reads, std::shared_ptr<const void> owner,
                 const std::vector<std::unique_ptr<Worker>>& workers, size_t first_worker, TableCache& tables,
                 Done done, std::stop_token stop, const Share& share);

// On the calling thread, from a source whose fetches end before they return. False at the first failure, since it turns
// to no other shard.
bool read_inline(const Read& read, ChunkSource& source, TableCache& tables);

}  // namespace crowfly::engine
