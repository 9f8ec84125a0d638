#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "crowfly/admin.h"

namespace crowfly::gateway {

// The cluster's state, in Prometheus's format.
std::string gauges_of(const ClusterStatus& status, std::optional<std::chrono::sys_seconds> certificate_expiry);

}  // namespace crowfly::gateway
