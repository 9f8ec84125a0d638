#pragma once

#include <chrono>

namespace crowfly::layout {

// A reading of the holder's CLOCK_BOOTTIME, which goes on while a machine is suspended.
using Instant = std::chrono::nanoseconds;

struct Lease {
  Instant asked_at{};  // From before the request was sent.
  std::chrono::milliseconds duration{};

  // The margin of a tenth covers clocks that run at different rates.
  bool holds(Instant now) const { return now < asked_at + duration - duration / 10; }
  bool due_for_renewal(Instant now) const { return now >= asked_at + duration / 3; }
};

}  // namespace crowfly::layout
