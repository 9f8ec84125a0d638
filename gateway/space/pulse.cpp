#include "gateway/space/pulse.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <vector>

namespace crowfly::gateway {
namespace {

using namespace std::chrono_literals;

constexpr auto kInterval = 900ms;
// Avoiding a device may make segments narrower for good, so it takes much more than steering a read does.
constexpr auto kLeastSlow = 100ms;
constexpr int kTimesTheMedian = 8;

}  // namespace

// The best of the latest, since one may have waited behind a Flush.
Pulses::Clock::duration Pulses::Pulse::round_trip(Clock::time_point now) {
  const std::lock_guard lock(mutex);
  const bool is_hung = is_in_flight && now - sent_at > kInterval * latest.size();
  return is_hung ? now - sent_at : std::ranges::min(latest);
}

void Pulses::take(const Channels& channels) {
  const std::lock_guard lock(mutex_);
  const auto now = Clock::now();
  std::erase_if(pulses_, [&](const auto& entry) { return !channels.contains(entry.first); });
  std::map<layout::DeviceId, Clock::duration> round_trips;
  std::vector<Clock::duration> sorted;
  for (const auto& [device, channel] : channels) {
    std::shared_ptr<Pulse>& pulse = pulses_[device];
    if (!pulse) pulse = std::make_shared<Pulse>();
    sorted.push_back(round_trips[device] = pulse->round_trip(now));
    {
      const std::lock_guard pulse_lock(pulse->mutex);
      if (channels.size() == 1 || pulse->is_in_flight || now < pulse->sent_at + kInterval) continue;
      pulse->is_in_flight = true;
      pulse->sent_at = now;
    }
    channel->ping([pulse](const std::exception_ptr&) {
      const std::lock_guard pulse_lock(pulse->mutex);
      pulse->latest[pulse->count++ % pulse->latest.size()] = Clock::now() - pulse->sent_at;
      pulse->is_in_flight = false;
    });
  }
  std::ranges::sort(sorted);
  std::set<layout::DeviceId> slow;
  for (const auto& [device, round_trip] : round_trips) {
    if (round_trip < kLeastSlow || round_trip < kTimesTheMedian * sorted[(sorted.size() - 1) / 2]) continue;
    slow.insert(device);
    if (slow_.contains(device)) continue;
    spdlog::warn("device {} takes {} ms to answer, so new objects will avoid it meanwhile", number(device),
                 round_trip / 1ms);
  }
  slow_ = std::move(slow);
}

std::set<layout::DeviceId> Pulses::slow_devices() const {
  const std::lock_guard lock(mutex_);
  return slow_;
}

}  // namespace crowfly::gateway
