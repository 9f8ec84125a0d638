#pragma once

#include <string>
#include <vector>

#include "gateway/catalog/caches/cache_catalog.h"

namespace crowfly::gateway {

// What each pool has room for, by its own redundancy and its devices as `status` has them.
std::vector<PoolSpace> space_of_pools(const ClusterRecord& cluster, const ClusterStatus& status,
                                      const CachedByPool& cached, const std::set<PoolId>& refusing);

// What needs an operator's attention, the worst first. With nothing here, invariant 9 of docs/internals/architecture.md
// holds.
std::vector<std::string> warnings(const ClusterStatus& status);

}  // namespace crowfly::gateway
