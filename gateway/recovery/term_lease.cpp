#include "gateway/recovery/term_lease.h"

#include <pthread.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "gateway/recovery/anchor_writer.h"
#include "platform/async/loop.h"

namespace crowfly::gateway {
namespace {

constexpr auto kRenewalInterval = TermLease::kDuration * 2 / 5;
constexpr size_t kMostFailuresNamed = 4;

bool lease_covers(layout::Instant confirmed_at, layout::Instant moment) {
  return confirmed_at != layout::Instant() && layout::Lease{confirmed_at, TermLease::kDuration}.holds(moment);
}

}  // namespace

TermLease::TermLease(Catalog& catalog, engine::Engine& engine, Arenas& arenas, bool is_sole_catalog)
    : catalog_(catalog),
      engine_(engine),
      arenas_(arenas),
      is_sole_catalog_(is_sole_catalog),
      thread_(std::bind_front(&TermLease::run, this)) {}

void TermLease::learn_of(const JournalSurvey& survey) {
  auto anchor = std::make_shared<const Anchor>(survey.anchor);
  const std::lock_guard lock(shared_->mutex);
  if (!anchor_) behind_ = survey.behind;
  std::erase_if(behind_, [&survey](layout::DeviceId device) { return !survey.behind.contains(device); });
  if (std::exchange(said_behind_, survey.behind) != survey.behind) said_behind_at_ = engine::boot_time();
  anchor_ = std::move(anchor);
  has_term_ = survey.anchor.term != 0;
}

std::shared_ptr<const Anchor> TermLease::known_anchor() const {
  const std::lock_guard lock(shared_->mutex);
  return anchor_;
}

Future<> TermLease::confirm() {
  const layout::Instant now = engine::boot_time();
  if (!has_term_ || lease_covers(confirmed_at_, now)) return ready();
  Future<> confirmed;
  const std::lock_guard lock(shared_->mutex);
  shared_->waiters.push_back({now, confirmed.promise()});
  shared_->is_woken = true;
  shared_->woken.notify_one();
  return confirmed;
}

void TermLease::Shared::note(layout::DeviceId device, uint64_t fence, const std::exception_ptr& error) {
  const std::lock_guard lock(mutex);
  Reading& reading = readings[device];
  reading.is_in_flight = false;
  if (error) {
    reading.failure = engine::error_in(error).what();
    reading.failed_at = engine::boot_time();
  } else {
    reading.fence_at = reading.asked_at;
    reading.fence = fence;
  }
  const auto is_in_flight = [](const auto& entry) { return entry.second.is_in_flight; };
  if (waiters.empty() && std::ranges::any_of(readings, is_in_flight)) return;
  is_woken = true;
  woken.notify_one();
}

void TermLease::run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "term-lease");
  while (!stop.stop_requested()) {
    if (has_term_) tend();
    std::unique_lock lock(shared_->mutex);
    shared_->woken.wait_for(lock, stop, kRenewalInterval, [this] { return shared_->is_woken; });
    shared_->is_woken = false;
  }
}

void TermLease::tend() {
  const std::set<layout::DeviceId> dead = arenas_.dead_devices();
  std::shared_ptr<const Anchor> anchor = known_anchor();
  const auto has_later_fence = [&] {
    return std::ranges::any_of(shared_->readings, [&](const auto& entry) { return entry.second.fence > anchor->term; });
  };
  std::unique_lock lock(shared_->mutex);
  const bool may_be_displaced = has_later_fence();
  if (may_be_displaced || (!shared_->waiters.empty() && is_hopeless(*anchor, dead, shared_->waiters.front().since))) {
    lock.unlock();
    refresh_anchor(*anchor, may_be_displaced);
    lock.lock();
    anchor = anchor_;
  }
  if (!has_later_fence()) extend(*anchor);

  const std::string reason_to_stop = catalog_.reason_to_stop();
  const layout::Instant now = engine::boot_time();
  std::erase_if(shared_->waiters, [&](Waiter& waiter) {
    if (lease_covers(confirmed_at_, waiter.since)) return waiter.promise.deliver(), true;
    if (!reason_to_stop.empty()) {
      const Error stopping(Code::service_unavailable, "This gateway is stopping, because " + reason_to_stop + ".");
      return waiter.promise.deliver(std::make_exception_ptr(stopping)), true;
    }
    if (now < waiter.since + HealthMonitor::kLongestSilence && !is_hopeless(*anchor, dead, waiter.since)) return false;
    const std::string reason = why_refused(waiter.since);
    if (!is_refusing_.exchange(true)) spdlog::error("requests are refused, because {}", reason);
    const Error refusal(Code::service_unavailable, "Requests are refused, because " + reason + ".");
    return waiter.promise.deliver(std::make_exception_ptr(refusal)), true;
  });
  lock.unlock();
  ask(*anchor);
}

// A later fence may be that of another gateway of this catalog, which then has its term.
void TermLease::refresh_anchor(const Anchor& anchor, bool has_later_fence) try {
  if (has_later_fence) Loop::wait_for([&] { return catalog_.journal.note_displaced(anchor.term); });
  learn_of(Loop::wait_for([&] { return catalog_.journal.survey(); }));
} catch (const std::runtime_error& error) {
  spdlog::debug("cannot look up the term: {}", error.what());
}

bool TermLease::are_enough(const Anchor& anchor, const std::set<layout::DeviceId>& devices) const {
  return is_sole_catalog_ ? !devices.empty() : anchor.would_show_takeover(devices, behind_);
}

std::string TermLease::why_refused(layout::Instant since) const {
  std::vector<std::string> failures;
  bool may_some_answer = false;
  for (const auto& [device, reading] : shared_->readings) {
    if (reading.failed_at >= since) failures.push_back(reading.failure);
    may_some_answer |= reading.failed_at < since && (reading.is_in_flight || lease_covers(reading.fence_at, since));
  }
  failures.resize(std::min(failures.size(), kMostFailuresNamed));
  const std::string failure = fmt::format("{}", fmt::join(failures, "; "));
  if (may_some_answer && shared_->readings.size() > 1) return no_quorum(failure);
  return "no device answers" + (failure.empty() ? "" : " (" + failure + ")");
}

// To the latest moment since which enough devices have been read.
void TermLease::extend(const Anchor& anchor) {
  std::vector<layout::Instant> moments;
  for (const auto& [device, reading] : shared_->readings) {
    if (reading.fence_at > confirmed_at_.load()) moments.push_back(reading.fence_at);
  }
  std::ranges::sort(moments, std::greater());
  const auto latest = std::ranges::partition_point(moments, [&](layout::Instant moment) {
    std::set<layout::DeviceId> read_since;
    for (const auto& [device, reading] : shared_->readings) {
      if (reading.fence_at >= moment) read_since.insert(device);
    }
    return !are_enough(anchor, read_since);
  });
  if (latest == moments.end()) return;
  confirmed_at_ = *latest;
  if (*latest >= said_behind_at_) behind_ = said_behind_;
  if (is_refusing_.exchange(false)) spdlog::info("requests are being answered again");
}

bool TermLease::is_hopeless(const Anchor& anchor, const std::set<layout::DeviceId>& dead, layout::Instant since) const {
  std::set<layout::DeviceId> possible;
  for (const Anchor::Device& device : anchor.devices) {
    const auto reading = shared_->readings.find(device.id);
    const bool has_failed = reading != shared_->readings.end() && reading->second.failed_at >= since;
    if (!device.paths.empty() && !has_failed && !dead.contains(device.id)) possible.insert(device.id);
  }
  return !are_enough(anchor, possible);
}

// It connects to a device only for a request that is waiting.
void TermLease::ask(const Anchor& anchor) {
  const HealthMonitor::Channels channels = arenas_.channels();
  std::vector<layout::DeviceId> due;
  {
    const std::lock_guard lock(shared_->mutex);
    const layout::Instant now = engine::boot_time();
    for (const Anchor::Device& device : anchor.devices) {
      Reading& reading = shared_->readings[device.id];
      const bool is_wanted = !shared_->waiters.empty() && reading.failed_at < shared_->waiters.back().since &&
                             !lease_covers(reading.fence_at, shared_->waiters.back().since);
      const bool is_old = channels.contains(device.id) && now >= reading.asked_at + kRenewalInterval;
      if (reading.is_in_flight || device.paths.empty() || (!is_wanted && !is_old)) continue;
      reading.is_in_flight = true;
      reading.asked_at = now;
      due.push_back(device.id);
    }
  }
  for (const layout::DeviceId device : due) {
    const auto read = [shared = shared_, device, cluster = anchor.cluster](
                          const std::shared_ptr<engine::Channel>& channel, const std::exception_ptr& failure) {
      if (failure) return shared->note(device, 0, failure);
      read_fence(channel, cluster, [shared, device](uint64_t fence, const std::exception_ptr& error) {
        shared->note(device, fence, error);
      });
    };
    channels.contains(device) ? read(channels.at(device), nullptr) : engine_.open_channel(device, read);
  }
}

}  // namespace crowfly::gateway
