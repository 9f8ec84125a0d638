#pragma once

#include <chrono>
#include <cstdint>

#include "protocol/priority.h"
#include "sdk/engine/share.h"

namespace crowfly::gateway {

struct RepairOptions {
  std::chrono::milliseconds grace = std::chrono::minutes(10);
  uint64_t bytes_per_second = 0;                                  // 0 for no limit.
  std::chrono::milliseconds scrub_every = std::chrono::days(30);  // 0 for never.
  uint32_t priority = protocol::kLowPriority;

  // Beside the tenants'.
  engine::Share share() const { return {UINT64_MAX, UINT64_MAX, priority, 1, /*yields=*/true}; }
};

}  // namespace crowfly::gateway
