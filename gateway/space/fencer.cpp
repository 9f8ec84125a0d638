#include "gateway/space/fencer.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <future>

namespace crowfly::gateway {
namespace {

using Verdict = fabric::Finding::Verdict;

// Each probe logs a line on the target.
constexpr std::chrono::milliseconds kFirstPause{250};
constexpr std::chrono::milliseconds kLongestPause{60'000};
constexpr size_t kProbesPerVisit = 64;
constexpr size_t kReleasesPerVisit = 256;
constexpr size_t kMaxHeld = 1 << 16;  // Further controllers wait until there is room.

constexpr const char* kConnected = "connected";

}  // namespace

Fencer::Fencer(SpaceCatalog& catalog, const OwnControllers& own, Options options)
    : catalog_(catalog), own_(own), options_(std::move(options)), schedules_(options_.paths.size()) {
  options_.connect.stop = stop_.get_token();
}

void Fencer::add_path(FencePath path) {
  const std::lock_guard lock(mutex_);
  new_paths_.push_back(std::move(path));
}

Task<> Fencer::run_once() {
  {
    const std::lock_guard lock(mutex_);
    std::ranges::move(new_paths_, std::back_inserter(options_.paths));
    new_paths_.clear();
    schedules_.resize(options_.paths.size());
  }
  co_await survey();
  std::vector<Visit> visits = plan_visits();
  {
    // All at once, so that targets that hang cost one timeout between them.
    std::vector<std::future<void>> running;
    running.reserve(visits.size());
    for (Visit& visit : visits) running.push_back(std::async(std::launch::async, [this, &visit] { run(visit); }));
    for (auto& visit : running) visit.get();
  }
  for (const Visit& visit : visits) {
    if (stop_.stop_requested()) co_return;
    for (const Key& key : record(visit)) {
      if (stop_.stop_requested()) co_return;
      std::vector<protocol::Controller> gone{key.controller};
      co_await catalog_.forget_controllers(key.reservation, std::move(gone));
      co_await free_space(key.reservation, key.controller.device, /*by_hand=*/false);
    }
  }
}

Task<> Fencer::survey() {
  const protocol::QuarantineReply page = co_await catalog_.list_quarantine(cursor_);
  protocol::QuarantineRequest cursor_after;
  for (const Quarantined& entry : page.entries) {
    const auto reservation = ReservationId::parse(entry.reservation);
    const layout::DeviceId device{entry.device};
    cursor_after = {reservation, device};
    if (entry.controllers.empty()) {
      co_await free_space(reservation, device, /*by_hand=*/false);
      continue;
    }
    pass_bytes_ += entry.bytes;
    if (options_.is_own_arena(reservation)) continue;
    const auto now = std::chrono::steady_clock::now();
    const std::lock_guard lock(mutex_);
    for (const HeldController& held : entry.controllers) {
      Key key{reservation, protocol::controller_of(held)};
      if (const auto known = held_.find(key); known != held_.end()) {
        known->second.pass = pass_;
      } else if (const auto path = path_of(key.controller); path && held_.size() < kMaxHeld) {
        held_.emplace(std::move(key), Held{*path, now, pass_});
      }
    }
  }
  if (page.truncated) {
    cursor_ = cursor_after;
    co_return;
  }
  options_.on_total(std::exchange(pass_bytes_, 0));
  const std::lock_guard lock(mutex_);
  std::erase_if(held_, [this](const auto& entry) { return entry.second.pass != pass_; });
  cursor_ = {};
  ++pass_;
}

std::vector<Fencer::Visit> Fencer::plan_visits() {
  const std::lock_guard lock(mutex_);
  ++round_;
  std::map<size_t, std::multimap<uint64_t, const std::pair<const Key, Held>*>> longest_unprobed_first;
  for (const auto& entry : held_) longest_unprobed_first[entry.second.path].emplace(entry.second.round, &entry);

  std::vector<Visit> visits;
  for (const auto& [path, entries] : longest_unprobed_first) {
    const Schedule& schedule = schedules_[path];
    const bool is_due = options_.clock() >= schedule.next_visit;
    // What is new need not wait behind what is stuck, unless the path itself is the trouble.
    if (!is_due && (entries.begin()->first != 0 || !schedule.failure.empty())) continue;
    Visit& visit = visits.emplace_back(Visit{path});
    for (const auto& [round, entry] : entries) {
      if ((!is_due && round != 0) || visit.keys.size() == kReleasesPerVisit) break;
      const protocol::Controller& controller = entry->first.controller;
      const size_t index = std::ranges::find_if(visit.suspects,
                                                [&controller](const FencePath::Suspect& one) {
                                                  return one.controller.id == controller.id &&
                                                         one.controller.host_nqn == controller.host_nqn &&
                                                         one.controller.head == controller.head;
                                                }) -
                           visit.suspects.begin();
      if (index == kProbesPerVisit) break;
      if (index == visit.suspects.size())
        visit.suspects.push_back({fabric::Controller{controller.host_nqn, controller.id, controller.head}});
      visit.suspects[index].made_before = std::max(visit.suspects[index].made_before, entry->second.first_seen);
      visit.keys.emplace_back(entry->first, index);
    }
  }
  return visits;
}

void Fencer::run(Visit& visit) const try {
  visit.findings = options_.paths[visit.path].visit(visit.suspects, own_, options_.connect);
} catch (const fabric::SelfTestFailed& error) {
  visit.failure = fmt::format("the probe fails its self-test there: {}; release it by hand", error.what());
} catch (const std::runtime_error& error) {
  visit.failure = fmt::format("the target cannot be asked: {}", error.what());
}

std::vector<Fencer::Key> Fencer::record(const Visit& visit) {
  const std::lock_guard lock(mutex_);
  Schedule& schedule = schedules_[visit.path];
  if (!visit.failure.empty() && visit.failure != schedule.failure) {
    spdlog::warn("quarantine stays on {}, because {}", options_.paths[visit.path].url, visit.failure);
  }
  schedule.failure = visit.failure;
  std::vector<Key> gone;
  bool has_progressed = false;
  for (const auto& [key, suspect] : visit.keys) {
    if (!visit.failure.empty()) break;
    Held& held = held_.at(key);
    held.finding = visit.findings[suspect];
    has_progressed |= std::exchange(held.round, round_) == 0 || held.finding.verdict == Verdict::gone;
    if (held.finding.verdict != Verdict::gone) continue;
    gone.push_back(key);
    held_.erase(key);
  }
  schedule.pause = has_progressed ? kFirstPause : std::clamp(2 * schedule.pause, kFirstPause, kLongestPause);
  schedule.next_visit = options_.clock() + schedule.pause;
  return gone;
}

Task<uint64_t> Fencer::free_space(ReservationId reservation, layout::DeviceId device, bool by_hand) {
  uint64_t bytes = 0;
  while (by_hand || !stop_.stop_requested()) {
    const uint64_t batch = co_await catalog_.free_quarantine(reservation, device);
    if (batch == 0) break;
    options_.on_release(batch, by_hand);
    bytes += batch;
  }
  if (bytes > 0) {
    spdlog::log(by_hand ? spdlog::level::warn : spdlog::level::info,
                "released {} bytes of reservation {} from quarantine on device {}, {}", bytes, reservation.hex(),
                number(device), by_hand ? "on the operator's word" : "since its controllers are gone");
  }
  co_return bytes;
}

std::optional<size_t> Fencer::path_of(const protocol::Controller& controller) const {
  const auto found =
      std::ranges::find_if(options_.paths, [&](const FencePath& path) { return path.covers(controller); });
  return found == options_.paths.end() ? std::nullopt : std::optional<size_t>(found - options_.paths.begin());
}

void Fencer::explain(const ReservationId& reservation, HeldController& held) const {
  const auto say = [&held](const char* state, std::string reason) {
    held.state = state;
    held.reason = std::move(reason);
  };
  const Key key{reservation, protocol::controller_of(held)};
  const std::lock_guard lock(mutex_);
  const auto path = path_of(key.controller);
  if (!path) return say("unknown", "its path is not one of the device's; add it with --target, or release it by hand");
  const auto found = held_.find(key);
  const bool was_probed = found != held_.end() && found->second.round != 0;
  const bool is_connected = was_probed && found->second.finding.verdict == Verdict::connected;
  const std::string& failure = schedules_[*path].failure;
  if (!failure.empty()) return say("unknown", failure);
  if (is_connected) return say(kConnected, "the target still has this controller, or a later one with its id");
  if (was_probed) return say("unknown", found->second.finding.cause);
  say("unprobed", "the target has yet to be asked");
}

Task<protocol::QuarantineReply> Fencer::list(protocol::QuarantineRequest request) {
  protocol::QuarantineReply page = co_await catalog_.list_quarantine(request);
  for (Quarantined& entry : page.entries) {
    for (HeldController& held : entry.controllers) explain(ReservationId::parse(entry.reservation), held);
  }
  co_return page;
}

Task<uint64_t> Fencer::release_by_hand(ReleaseQuarantineRequest request) {
  if (!request.writer_is_gone) {
    throw Error(Code::invalid_argument,
                "A writer that is still there would overwrite other objects. Set writer_is_gone once you know that it "
                "is gone.");
  }
  const auto reservation = ReservationId::parse(request.reservation);
  const bool all_devices = request.device == 0;
  std::vector<Quarantined> entries;
  protocol::QuarantineRequest from{reservation};
  for (bool more = true; more;) {
    protocol::QuarantineReply page = co_await list(from);
    more = page.truncated && page.entries.back().reservation == reservation.hex();
    for (Quarantined& entry : page.entries) {
      if (entry.reservation != reservation.hex()) break;
      from.after_device = layout::DeviceId{entry.device};
      if (all_devices || entry.device == request.device) entries.push_back(std::move(entry));
    }
  }
  if (entries.empty()) {
    throw Error(Code::invalid_argument, fmt::format("Reservation {} has nothing in quarantine{}.", reservation.hex(),
                                                    all_devices ? "" : " on that device"));
  }
  std::vector<protocol::Controller> controllers;
  for (const Quarantined& entry : entries) {
    for (const HeldController& held : entry.controllers) {
      if (held.state == kConnected && !request.though_connected) {
        throw Error(Code::invalid_request,
                    fmt::format("The target of device {} still had controller {} when it was last asked. End the "
                                "writer; or, if another has since been given its id, use --though-connected.",
                                entry.device, held.id));
      }
      controllers.push_back(protocol::controller_of(held));
    }
  }
  co_await catalog_.forget_controllers(reservation, std::move(controllers));
  uint64_t bytes = 0;
  for (const Quarantined& entry : entries) {
    co_await free_space(reservation, layout::DeviceId{entry.device}, /*by_hand=*/true);
    bytes += entry.bytes;  // Of which run_once() may have freed some.
  }
  co_return bytes;
}

}  // namespace crowfly::gateway
