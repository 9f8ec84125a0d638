#pragma once

#include <memory>
#include <span>
#include <stop_token>
#include <vector>

#include "sdk/engine/engine.h"

namespace crowfly::engine {

// Reads and verifies. A short job runs on workers[first_worker], a long one on them all.
void start_reads(std::span<const Read> reads, std::shared_ptr<const void> owner,
                 const std::vector<std::unique_ptr<Worker>>& workers, size_t first_worker, TableCache& tables,
                 Done done, std::stop_token stop, const Share& share);

}  // namespace crowfly::engine
