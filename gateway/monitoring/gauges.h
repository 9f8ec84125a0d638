#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "protocol/data/messages.h"

namespace crowfly::gateway {

// The cluster's state, in Prometheus's format.
std::string gauges_of(const protocol::Status& status, std::optional<std::chrono::sys_seconds> certificate_expiry);

}  // namespace crowfly::gateway
