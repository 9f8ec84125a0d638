#include "gateway/store/rollback_detector.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace crowfly::gateway {
namespace {

// The labels speak for what is older: while blocks change hands, their epoch rises at least every 30 s.
constexpr std::chrono::seconds kUnlabelledTime{60};

}  // namespace

Task<> RollbackDetector::tend() {
  co_await note_losses();
  Channels channels = arenas_.channels();
  for (const layout::DeviceId device : arenas_.hung_devices()) channels.erase(device);
  co_await check(std::move(channels));
  co_await check_late_commits();
}

Task<> RollbackDetector::note_losses() {
  std::set<layout::DeviceId> lost = arenas_.lost_devices();
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(lost, [this](layout::DeviceId device) { return states_[device].is_away; });
  }
  if (lost.empty()) co_return;
  LatestBlobs latest = co_await catalog_.latest_blobs(lost, kUnlabelledTime);
  const std::lock_guard lock(mutex_);
  for (const layout::DeviceId device : lost) {
    State& state = states_[device];
    state.is_away = true;
    state.checked.reset();
    state.latest = std::move(latest.by_device[device]);
    // One that is down from the start may have been so for long.
    state.may_have_more = !latest.is_exhaustive && (!state.latest.empty() || !state.has_been_seen);
    state.has_been_seen = true;
  }
}

Task<> RollbackDetector::check(Channels channels) {
  std::set<layout::DeviceId> devices;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [device, channel] : channels) {
      if (states_[device].checked.lock() != channel) devices.insert(device);
    }
  }
  if (devices.empty()) co_return;
  const ClusterRecord cluster = co_await catalog_.cluster();
  LatestBlobs latest = co_await catalog_.latest_blobs(devices, kUnlabelledTime);
  std::vector<Future<>> checks;
  for (const DeviceRecord& device : cluster.devices) {
    if (!devices.contains(device.id)) continue;
    checks.push_back(start(check_one(channels.at(device.id), device.labelled_epoch,
                                     std::move(latest.by_device[device.id]), latest.is_exhaustive)));
  }
  std::exception_ptr error;
  for (Future<>& one : checks) {
    try {
      co_await one;
    } catch (const engine::Error& absence) {
      spdlog::debug("cannot check the latest writes of {}", absence.what());
    } catch (...) {
      error = std::current_exception();
    }
  }
  if (error) std::rethrow_exception(error);
}

Task<> RollbackDetector::check_one(std::shared_ptr<engine::Channel> channel, uint64_t labelled_epoch,
                                   std::vector<layout::BlobId> latest, bool is_exhaustive) {
  const layout::DeviceId device = channel->controller().device;
  std::set<layout::BlobId> blobs(latest.begin(), latest.end());
  bool is_in_doubt = false;
  {
    const std::lock_guard lock(mutex_);
    const State& state = states_[device];
    blobs.insert(state.latest.begin(), state.latest.end());
    is_in_doubt = state.may_have_more && !is_exhaustive;
  }
  Future<> pinged;
  channel->ping(pinged.when_done());
  co_await pinged;
  std::string evidence;
  if (const auto epoch = channel->label_epoch(); epoch && *epoch < labelled_epoch) {
    evidence = fmt::format("it is labelled with epoch {}, not {}", *epoch, labelled_epoch);
  }
  for (auto blob = blobs.begin(); blob != blobs.end() && evidence.empty(); ++blob) {
    const std::optional<bool> is_held = co_await mender_.spot_check(*blob, device);
    is_in_doubt &= !is_held.has_value();
    if (is_held == false) evidence = "one of its latest writes is not there";
  }
  if (evidence.empty() && is_in_doubt) evidence = "none of its latest writes is left to check";
  if (!evidence.empty()) co_await distrust(device, evidence);

  const std::lock_guard lock(mutex_);
  State& state = states_[device];
  // Another thread may have checked the same connection meanwhile.
  if (state.checked.lock() == channel) co_return;
  const layout::Instant watched_until = state.has_been_seen ? leases_.now() + leases_.lease() : layout::Instant();
  state = {.checked = channel, .has_been_seen = true, .watched_until = watched_until, .verified = std::move(blobs)};
}

Task<> RollbackDetector::check_late_commits() {
  std::set<layout::DeviceId> devices;
  {
    const std::lock_guard lock(mutex_);
    for (auto& [device, state] : states_) {
      if (state.is_away || state.watched_until == layout::Instant()) continue;
      devices.insert(device);
      if (leases_.now() >= state.watched_until) state.watched_until = {};
    }
  }
  if (devices.empty()) co_return;
  const LatestBlobs latest = co_await catalog_.latest_blobs(devices, std::chrono::seconds(0));
  for (const auto& [device, blobs] : latest.by_device) {
    for (const layout::BlobId& blob : blobs) {
      {
        const std::lock_guard lock(mutex_);
        if (!states_[device].verified.insert(blob).second) continue;
      }
      std::optional<bool> is_held;
      try {
        is_held = co_await mender_.spot_check(blob, device);
      } catch (const engine::Error&) {
        break;  // It has gone again, and will be checked when it is back.
      }
      if (is_held != false) continue;
      co_await distrust(device, "a write from before its return is not there");
      break;
    }
  }
}

Task<> RollbackDetector::distrust(layout::DeviceId device, std::string evidence) {
  co_await catalog_.mark_unverified(device);
  spdlog::warn("device {} may have lost writes, so all that it holds will be verified: {}", number(device), evidence);
}

}  // namespace crowfly::gateway
