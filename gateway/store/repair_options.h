#pragma once

#include <chrono>
#include <cstdint>

namespace crowfly::gateway {

struct RepairOptions {
  std::chrono::milliseconds grace = std::chrono::minutes(10);
  uint64_t bytes_per_second = 128 << 20;
  std::chrono::milliseconds scrub_every = std::chrono::days(30);  // 0 for never.
};

}  // namespace crowfly::gateway
