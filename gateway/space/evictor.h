#pragma once

#include "gateway/space/arenas.h"

namespace crowfly::gateway {

// The upkeep of cache buckets: stores which objects were read, trims a cache whose size was lowered, and evicts ahead
// of a pool's need, since evicted blocks take a lease to come free. Every gateway runs it. It does a bounded amount.
Task<> maintain_caches(Catalog& catalog, Arenas& arenas);

}  // namespace crowfly::gateway
