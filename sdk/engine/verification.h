#pragma once

#include <memory>

#include "sdk/engine/engine.h"

namespace crowfly::engine {

// Engine::verify. Requires the worker's thread.
void verify(Worker& worker, TableCache& tables, std::shared_ptr<const layout::Layout> layout, Verification wanted,
            Done done);

}  // namespace crowfly::engine
