#pragma once

#include <array>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <set>

#include "sdk/engine/channel.h"

namespace crowfly::gateway {

// Pings each device, so that one which is slow, hung or dead is noticed even with no traffic. Any thread may call it.
class HealthMonitor {
 public:
  using Channels = std::map<layout::DeviceId, std::shared_ptr<engine::Channel>>;

  // Pings those that are due, without waiting. A ping that fails breaks its channel.
  void ping(const Channels& channels);
  std::set<layout::DeviceId> slow_devices() const;
  // Those that hang, or fail to read all but their label. Each stays so until it answers properly, though its channel
  // may break meanwhile.
  std::set<layout::DeviceId> dead_devices() const;

  static constexpr std::chrono::seconds kLongestSilence{5};

 private:
  using Clock = std::chrono::steady_clock;

  struct DeviceHealth {
    Clock::duration round_trip(Clock::time_point now);

    std::mutex mutex;
    std::array<Clock::duration, 3> latest{};
    size_t count = 0;
    Clock::time_point sent_at;
    bool is_in_flight = false;
    Clock::duration silence{};  // For which the ping in flight has been waited.
    bool has_answered = false;  // The last one.
    bool is_sampling = false;
    int samples_failed = 0;  // In a row; below 0, those that succeeded.
  };

  void sample(engine::Channel& channel, const std::shared_ptr<DeviceHealth>& health);

  mutable std::mutex mutex_;
  std::map<layout::DeviceId, std::shared_ptr<DeviceHealth>> health_;
  std::set<layout::DeviceId> slow_;
  std::set<layout::DeviceId> hung_;
  std::set<layout::DeviceId> unreadable_;
  std::mt19937_64 random_;
  Clock::time_point pinged_at_;
};

}  // namespace crowfly::gateway
