#include "gateway/space/pulse.h"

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
constexpr auto kLongestTurn = 1'100ms;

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
  const auto turn = std::min<Clock::duration>(now - std::exchange(taken_at_, now), kLongestTurn);
  std::erase_if(pulses_, [&](const auto& entry) { return !channels.contains(entry.first); });
  std::map<layout::DeviceId, Clock::duration> round_trips;
  std::vector<Clock::duration> sorted;
  for (const auto& [device, channel] : channels) {
    std::shared_ptr<Pulse>& pulse = pulses_[device];
    if (!pulse) pulse = std::make_shared<Pulse>();
    sorted.push_back(round_trips[device] = pulse->round_trip(now));
    {
      const std::lock_guard pulse_lock(pulse->mutex);
      if (std::exchange(pulse->has_answered, false)) hung_.erase(device);
      pulse->silence = pulse->is_in_flight ? pulse->silence + turn : Clock::duration();
      if (pulse->silence >= kLongestSilence && hung_.insert(device).second) {
        spdlog::warn("device {} has not answered for {} s, so it counts as down", number(device), kLongestSilence / 1s);
      }
      if (pulse->is_in_flight || now < pulse->sent_at + kInterval) continue;
      pulse->is_in_flight = true;
      pulse->sent_at = now;
    }
    sample(*channel, pulse);
    channel->ping([pulse](const std::exception_ptr& error) {
      const std::lock_guard pulse_lock(pulse->mutex);
      pulse->latest[pulse->count++ % pulse->latest.size()] = Clock::now() - pulse->sent_at;
      pulse->is_in_flight = false;
      pulse->has_answered = !error;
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
void Pulses::sample(engine::Channel& channel, const std::shared_ptr<Pulse>& pulse) {
  const layout::DeviceId device = channel.controller().device;
  {
    const std::lock_guard lock(pulse->mutex);
    if (pulse->samples_failed <= -kSamplesToJudge) unreadable_.erase(device);
    if (pulse->samples_failed >= kSamplesToJudge && unreadable_.insert(device).second) {
      spdlog::warn("device {} fails its reads, so it counts as down", number(device));
    }
    if (std::exchange(pulse->is_sampling, true)) return;
  }
  channel.sample(random_(), [pulse](const std::exception_ptr& error) {
    const std::lock_guard lock(pulse->mutex);
    pulse->is_sampling = false;
    int& failed = pulse->samples_failed;
    if (!error) {
      failed = std::clamp(failed - 1, -kSamplesToJudge, -1);
    } else if (engine::error_in(error).fault() == engine::Fault::device_error) {
      failed = std::clamp(failed + 1, 1, kSamplesToJudge);
    }
  });
}

std::set<layout::DeviceId> Pulses::slow_devices() const {
  const std::lock_guard lock(mutex_);
  return slow_;
}

std::set<layout::DeviceId> Pulses::dead_devices() const {
  const std::lock_guard lock(mutex_);
  std::set<layout::DeviceId> dead = hung_;
  dead.insert(unreadable_.begin(), unreadable_.end());
  return dead;
}

}  // namespace crowfly::gateway
