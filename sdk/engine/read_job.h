#pragma once

#include <memory>
#include <span>
#include <stop_token>
#include <vector>

#include "layout/layout.h"
#include "sdk/engine/error.h"

namespace crowfly::engine {

class TableCache;
class Worker;

// Reads and verifies a range that is not empty. A short one runs on workers[first_worker], a long one on them all.
void start_read(std::shared_ptr<const layout::Layout> layout, uint64_t offset, std::span<std::byte> buffer,
                const std::vector<std::unique_ptr<Worker>>& workers, size_t first_worker, TableCache& tables, Done done,
                std::stop_token stop);

}  // namespace crowfly::engine
