#pragma once

#include <memory>
#include <span>
#include <vector>

#include "layout/layout.h"

namespace crowfly::engine {

class TableCache;
class Worker;

// See Engine::read_cached.
bool read_cached(const layout::Layout& layout, uint64_t offset, std::span<std::byte> buffer,
                 const std::vector<std::unique_ptr<Worker>>& workers, TableCache& tables);

}  // namespace crowfly::engine
