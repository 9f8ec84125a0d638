#pragma once

#include <cstdint>
#include <mutex>

#include "platform/descriptor.h"

namespace crowfly::target {

// Holds the transfers of all connections together to a rate. Any thread may use it.
class Pacer {
 public:
  explicit Pacer(uint64_t bytes_per_second) : bytes_per_second_(bytes_per_second) {}

  bool is_limited() const { return bytes_per_second_ != 0; }

  // Books a transfer, and says when it may go. Requires is_limited().
  platform::Clock::time_point book(uint64_t bytes, platform::Clock::time_point now);

 private:
  const uint64_t bytes_per_second_;
  std::mutex mutex_;
  platform::Clock::time_point booked_until_;
};

}  // namespace crowfly::target
