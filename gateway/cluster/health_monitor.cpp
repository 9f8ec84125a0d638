#include "gateway/cluster/health_monitor.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>
#include <vector>

namespace crowfly::gateway {
namespace {

using namespace std::chrono_literals;

constexpr auto kInterval = 900ms;
// Avoiding a device may make segments narrower for good, so it takes much more than steering a read does.
constexpr auto kLeastSlow = 100ms;
constexpr int kTimesTheMedian = 8;
constexpr int kSamplesToJudge = 3;  // In a row, since one bad block is only damage.
// Time in which the gateway itself did not run is not held against a device.
constexpr auto kLongestStep = 1'100ms;

}  // namespace

// The best of the latest, since one may have waited behind a Flush.
HealthMonitor::Clock::duration HealthMonitor::DeviceHealth::round_trip(Clock::time_point now) {
  const std::lock_guard lock(mutex);
  const bool is_hung = is_in_flight && now - sent_at > kInterval * latest.size();
  return is_hung ? now - sent_at : std::ranges::min(latest);
}

void HealthMonitor::ping(const Channels& channels) {
  const std::lock_guard lock(mutex_);
  const auto now = Clock::now();
  const auto step = std::min<Clock::duration>(now - std::exchange(pinged_at_, now), kLongestStep);
  std::erase_if(health_, [&](const auto& entry) { return !channels.contains(entry.first); });
  std::map<layout::DeviceId, Clock::duration> round_trips;
  std::vector<Clock::duration> sorted;
  for (const auto& [device, channel] : channels) {
    std::shared_ptr<DeviceHealth>& health = health_[device];
    if (!health) health = std::make_shared<DeviceHealth>();
    sorted.push_back(round_trips[device] = health->round_trip(now));
    {
      const std::lock_guard health_lock(health->mutex);
      if (std::exchange(health->has_answered, false)) hung_.erase(device);
      health->silence = health->is_in_flight ? health->silence + step : Clock::duration();
      if (health->silence >= kLongestSilence && hung_.insert(device).second) {
        spdlog::warn("device {} has not answered for {} s, so it counts as down", number(device), kLongestSilence / 1s);
      }
      if (health->is_in_flight || now < health->sent_at + kInterval) continue;
      health->is_in_flight = true;
      health->sent_at = now;
    }
    sample(*channel, health);
    channel->ping([health](const std::exception_ptr& error) {
      const std::lock_guard health_lock(health->mutex);
      health->latest[health->count++ % health->latest.size()] = Clock::now() - health->sent_at;
      health->is_in_flight = false;
      health->has_answered = !error;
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

// A drive, or its target's cache, may go on serving the one block that is read each second.
void HealthMonitor::sample(engine::Channel& channel, const std::shared_ptr<DeviceHealth>& health) {
  const layout::DeviceId device = channel.controller().device;
  {
    const std::lock_guard lock(health->mutex);
    if (health->samples_failed <= -kSamplesToJudge) unreadable_.erase(device);
    if (health->samples_failed >= kSamplesToJudge && unreadable_.insert(device).second) {
      spdlog::warn("device {} fails its reads, so it counts as down", number(device));
    }
    if (std::exchange(health->is_sampling, true)) return;
  }
  channel.sample(random_(), [health](const std::exception_ptr& error) {
    const std::lock_guard lock(health->mutex);
    health->is_sampling = false;
    int& failed = health->samples_failed;
    if (!error) {
      failed = std::clamp(failed - 1, -kSamplesToJudge, -1);
    } else if (engine::error_in(error).fault() == engine::Fault::device_error) {
      failed = std::clamp(failed + 1, 1, kSamplesToJudge);
    }
  });
}

std::set<layout::DeviceId> HealthMonitor::slow_devices() const {
  const std::lock_guard lock(mutex_);
  return slow_;
}

std::set<layout::DeviceId> HealthMonitor::dead_devices() const {
  const std::lock_guard lock(mutex_);
  std::set<layout::DeviceId> dead = hung_;
  dead.insert(unreadable_.begin(), unreadable_.end());
  return dead;
}

}  // namespace crowfly::gateway
