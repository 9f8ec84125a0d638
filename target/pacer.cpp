#include "target/pacer.h"

#include <algorithm>

namespace crowfly::target {

platform::Clock::time_point Pacer::book(uint64_t bytes, platform::Clock::time_point now) {
  // Unused time is credited up to this much, so that late wake-ups do not lower the rate.
  constexpr std::chrono::milliseconds kBurst(10);
  const std::chrono::duration<double> cost(static_cast<double>(bytes) / static_cast<double>(bytes_per_second_));
  const std::lock_guard lock(mutex_);
  booked_until_ = std::max(booked_until_, now - kBurst) + std::chrono::ceil<platform::Clock::duration>(cost);
  return booked_until_;
}

}  // namespace crowfly::target
