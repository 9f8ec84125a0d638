#pragma once

#include <string>
#include <vector>

#include "gateway/catalog/records.h"

namespace crowfly::gateway {

// What each pool has room for, by its own redundancy and its devices as `status` has them.
std::vector<protocol::PoolSpace> space_of_pools(const ClusterRecord& cluster, const protocol::Status& status,
                                                const std::set<PoolId>& refusing);

// What needs an operator's attention, the worst first. With nothing here, invariant 9 of docs/internals/architecture.md
// holds.
std::vector<std::string> warnings(const protocol::Status& status);

}  // namespace crowfly::gateway
