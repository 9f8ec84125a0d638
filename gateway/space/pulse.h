#pragma once

#include <array>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "sdk/engine/channel.h"

namespace crowfly::gateway {

// Times each device, so that new writes can avoid a slow one even when only clients move bytes. Any thread may call it.
class Pulses {
 public:
  using Channels = std::map<layout::DeviceId, std::shared_ptr<engine::Channel>>;

  // Pings those that are due, without waiting, and forgets every other device.
  void take(const Channels& channels);
  std::set<layout::DeviceId> slow_devices() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Pulse {
    Clock::duration round_trip(Clock::time_point now);

    std::mutex mutex;
    std::array<Clock::duration, 3> latest{};
    size_t count = 0;
    Clock::time_point sent_at;
    bool is_in_flight = false;
  };

  mutable std::mutex mutex_;
  std::map<layout::DeviceId, std::shared_ptr<Pulse>> pulses_;
  std::set<layout::DeviceId> slow_;
};

}  // namespace crowfly::gateway
