#pragma once

#include "sdk/engine/engine.h"

namespace crowfly::engine {

// On the calling thread, from a source whose fetches end before they return. False at the first failure, since it turns
// to no other shard.
bool read_inline(const Read& read, ChunkSource& source, TableCache& tables);

}  // namespace crowfly::engine
