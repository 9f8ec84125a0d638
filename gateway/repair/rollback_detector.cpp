#include "gateway/repair/rollback_detector.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace crowfly::gateway {
namespace {

using namespace std::chrono_literals;

// The labels speak for what is older: while blocks change hands, their epoch rises at least every 30 s.
constexpr auto kUnlabelledTime = 60s;
constexpr size_t kRowsSearched = 4'096;
constexpr size_t kRowsSampled = 256;
constexpr auto kSamplingInterval = 1s;
constexpr auto kReadingInterval = 15s;
constexpr size_t kMostKept = 8;  // Of a sample that has been read.
constexpr auto kLongestWait = 3s;

// All at once, so that devices which hang cost one timeout between them. One that is away is tried again later.
Task<> await_all(std::vector<Future<>> checks) {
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

}  // namespace

Task<> RollbackDetector::run_once() {
  if (!catalog_.damage().empty()) co_return;
  co_await note_losses();
  Channels channels = arenas_.channels();
  {
    const std::lock_guard lock(mutex_);
    for (const Waiter& waiter : waiters_) channels.insert(waiter.channels.begin(), waiter.channels.end());
  }
  for (const layout::DeviceId device : arenas_.dead_devices()) channels.erase(device);
  co_await check_new(channels);
  release_waiters();

  Devices present;
  for (const auto& [device, channel] : std::exchange(channels, {})) {
    if (states_[device].has_been_seen && !states_[device].is_away) present.insert(device);
  }
  co_await take_sample(present);
  std::vector<Future<>> readings;
  for (const layout::DeviceId device : present) {
    const std::optional<layout::Instant> due_at = states_[device].due_at;
    if (due_at && leases_.now() >= *due_at) readings.push_back(start(read_sample_again(device)));
  }
  co_await await_all(std::move(readings));
}

Task<> RollbackDetector::note_losses() {
  LatestSearch search{arenas_.lost_devices(), kRowsSearched, kUnlabelledTime};
  std::erase_if(search.devices, [this](layout::DeviceId device) { return states_[device].is_away; });
  if (search.devices.empty()) co_return;
  const LatestBlobs latest = co_await catalog_.maintenance.latest_blobs(search);
  for (const layout::DeviceId device : search.devices) {
    add_to_sample(device, latest);
    State& state = states_[device];
    state.is_away = true;
    // One that is down from the start may have been so for long.
    state.may_have_more = !latest.is_exhaustive && (!state.sample.empty() || !state.has_been_seen);
    state.has_been_seen = true;
    const std::lock_guard lock(mutex_);
    checked_.erase(device);
  }
}

Task<> RollbackDetector::check_new(Channels channels) {
  LatestSearch search{Devices(), kRowsSearched, kUnlabelledTime};
  {
    const std::lock_guard lock(mutex_);
    search.devices = unchecked(channels);
  }
  if (search.devices.empty()) co_return;
  const ClusterRecord cluster = co_await catalog_.cluster.cluster();
  const LatestBlobs latest = co_await catalog_.maintenance.latest_blobs(search);
  std::vector<Future<>> checks;
  for (const DeviceRecord& device : cluster.devices) {
    if (!search.devices.contains(device.id)) continue;
    add_to_sample(device.id, latest);
    checks.push_back(start(check_connection(channels.at(device.id), device.labelled_epoch, latest.is_exhaustive)));
  }
  co_await await_all(std::move(checks));
}

Task<> RollbackDetector::check_connection(std::shared_ptr<engine::Channel> channel, uint64_t labelled_epoch,
                                          bool is_exhaustive) {
  const layout::DeviceId device = channel->controller().device;
  State& state = states_[device];
  Future<> pinged;
  channel->ping(pinged.when_done());
  co_await pinged;
  std::string evidence;
  if (const auto epoch = channel->label_epoch(); epoch && *epoch < labelled_epoch) {
    evidence = fmt::format("it is labelled with epoch {}, not {}", *epoch, labelled_epoch);
  } else {
    const std::optional<bool> is_held = co_await holds_sample(device);
    if (is_held == false) evidence = "one of its latest writes is not there";
    if (!is_held && state.may_have_more && !is_exhaustive) evidence = "none of its latest writes is left to check";
  }
  if (!evidence.empty()) co_await distrust(device, evidence);
  if (state.has_been_seen) state.watched_until = leases_.now() + leases_.lease();
  state.has_been_seen = true;
  state.is_away = state.may_have_more = false;
  const std::lock_guard lock(mutex_);
  checked_[device] = channel;
}

Task<> RollbackDetector::take_sample(Devices devices) {
  const layout::Instant now = leases_.now();
  const auto is_watched = [&](layout::DeviceId device) { return now < states_[device].watched_until; };
  if (now < sample_at_ && std::ranges::none_of(devices, is_watched)) co_return;
  sample_at_ = now + kSamplingInterval;
  const ClusterRecord cluster = co_await catalog_.cluster.cluster();
  if (cluster.changes == changes_) co_return;
  const LatestSearch search{devices, kRowsSampled};
  LatestBlobs latest = co_await catalog_.maintenance.latest_blobs(search);
  changes_ = cluster.changes;
  for (const layout::DeviceId device : devices) {
    State& state = states_[device];
    std::erase_if(latest.by_device[device], [&](const layout::BlobId& blob) { return state.reported.contains(blob); });
    if (!add_to_sample(device, latest)) continue;
    state.written_at = now;
    state.due_at = is_watched(device) ? now : state.due_at.value_or(now + kReadingInterval);
  }
}

bool RollbackDetector::add_to_sample(layout::DeviceId device, const LatestBlobs& latest) {
  const auto found = latest.by_device.find(device);
  if (found == latest.by_device.end()) return false;
  bool has_grown = false;
  for (const layout::BlobId& blob : found->second)
    has_grown |= states_[device].sample.try_emplace(blob, leases_.now()).second;
  return has_grown;
}

Task<> RollbackDetector::read_sample_again(layout::DeviceId device) {
  State& state = states_[device];
  const layout::Instant now = leases_.now();
  state.due_at = now < state.written_at + kUnlabelledTime ? std::optional(now + kReadingInterval) : std::nullopt;
  const std::optional<bool> is_held = co_await holds_sample(device);
  if (is_held == false) co_await distrust(device, "one of its latest writes is not there");
}

Task<std::optional<bool>> RollbackDetector::holds_sample(layout::DeviceId device) {
  auto& sample = states_[device].sample;
  std::multimap<layout::Instant, layout::BlobId, std::greater<>> newest_first;
  for (const auto& [blob, seen_at] : sample) newest_first.emplace(seen_at, blob);
  std::optional<bool> holds;
  size_t kept = 0;
  layout::Instant kept_since{};
  for (const auto& entry : newest_first) {
    const std::optional<bool> is_held = co_await blob_repairer_.spot_check(entry.second, device);
    if (is_held == false) co_return is_held;
    if (is_held) holds = true;
    // An image that lacks an older write lacks the newest too. Those that were seen together are in no known order.
    if (is_held && (kept < kMostKept || entry.first == kept_since)) {
      ++kept;
      kept_since = entry.first;
    } else {
      sample.erase(entry.second);
    }
  }
  co_return holds;
}

// Repair now sees to all that it holds, so what is missing from the sample needs no further report.
Task<> RollbackDetector::distrust(layout::DeviceId device, std::string evidence) {
  co_await catalog_.maintenance.mark_unverified(device);
  State& state = states_[device];
  state.due_at.reset();
  state.reported = std::exchange(state.sample, {});
  spdlog::warn("device {} may have lost writes, so all that it holds will be verified: {}", number(device), evidence);
}

RollbackDetector::Devices RollbackDetector::unchecked(const Channels& channels) {
  Devices devices;
  for (const auto& [device, channel] : channels) {
    if (checked_[device].lock() != channel) devices.insert(device);
  }
  return devices;
}

Future<RollbackDetector::Devices> RollbackDetector::await_checks(Channels channels) {
  Future<Devices> checked;
  {
    const std::lock_guard lock(mutex_);
    waiters_.push_back({std::move(channels), leases_.now() + kLongestWait, checked.promise()});
  }
  release_waiters();
  return checked;
}

void RollbackDetector::release_waiters() {
  const std::lock_guard lock(mutex_);
  for (Waiter& waiter : std::exchange(waiters_, {})) {
    Devices left = catalog_.damage().empty() ? unchecked(waiter.channels) : Devices();
    if (!left.empty() && leases_.now() < waiter.until) {
      waiters_.push_back(std::move(waiter));
      continue;
    }
    waiter.promise.outcome().return_value(std::move(left));
    waiter.promise.deliver();
  }
}

}  // namespace crowfly::gateway
