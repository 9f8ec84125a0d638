#include "gateway/repair/repairer.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "platform/async/together.h"

namespace crowfly::gateway {
namespace {

using namespace std::chrono_literals;

// Small blobs cost mostly their syncs, so many are repaired side by side to share those. Memory limits the larger.
struct SizeClass {
  uint64_t most_bytes;
  size_t at_once;
};
constexpr SizeClass kSizeClasses[] = {{128 << 10, 256}, {1 << 20, 32}, {UINT64_MAX, 4}};
constexpr uint64_t kLeastBytesPaid = 16 << 10;
constexpr int kMostDoublingsOfAWait = 4;
constexpr std::chrono::milliseconds kLongestRetryPause = 24h;

struct Stopping {};

bool is_own_share(const Crew& crew, const layout::BlobId& blob) {
  const std::string_view random = blob.raw().substr(layout::BlobId::kBytes - 2);
  return (static_cast<uint8_t>(random[0]) * 256U + static_cast<uint8_t>(random[1])) % crew.size == crew.own_place;
}

std::string describe_lack(layout::DeviceId device, Lack lack, bool is_draining) {
  const uint32_t id = number(device);
  const std::string replace = fmt::format("crowfly admin add URL --replace {}", id);
  if (lack == Lack::room) {
    return fmt::format("rebuilding device {} would leave the others over 90% full. Delete objects, or run {}", id,
                       replace);
  }
  return fmt::format(
      "device {} needs a replacement, since some of its shards have no other place. Run {}{}", id, replace,
      is_draining ? "" : fmt::format(". To do without one, in more space, run crowfly admin drain {}", id));
}

}  // namespace

struct Repairer::Batch {
  std::vector<RepairJob> jobs;
  bool keeps_failures;
  RepairSetting& setting;
  size_t next = 0;
  std::vector<RepairJob> too_large{};
  BlobRepairer::Outcome left{};
};

Task<> Repairer::run_once() {
  has_failed_ = false;
  try {
    for (bool had_work = true; had_work && !has_failed_;) had_work = co_await work_on_a_batch();
  } catch (const Stopping&) {
    co_return;
  }
  set_activity("");
}

Task<bool> Repairer::work_on_a_batch() {
  pace(0);
  if (auto suspects = parts_.suspects.take(); !suspects.empty())
    co_await parts_.maintenance.suspect(std::move(suspects));
  const RepairSurvey survey = co_await parts_.maintenance.survey_repairs(raised_after_);
  // Or a drive's replacement might not be known yet, and its shards be made again in narrower segments.
  parts_.arenas.learn_of(survey.cluster);
  const std::set<layout::DeviceId> given_up_before = circumstances_.given_up;
  RepairSetting setting = watch_devices(survey.cluster);
  const bool may_work = survey.cluster.may_allocate() && circumstances_.crew.size > 0;
  const bool leads = may_work && circumstances_.crew.is_led_here();
  if (!leads) verifications_.clear();  // Another gateway may end one, and its count then starts again.
  if (!may_work) co_return false;
  // Until a lost device has missed an epoch it counts against the quorum, so reads would not survive the next loss.
  const auto is_newly_lost = [&](const DeviceRecord& device) {
    return setting.given_up.contains(device.id) && !given_up_before.contains(device.id) &&
           device.labelled_epoch == survey.cluster.state.epoch;
  };
  if (leads && std::ranges::any_of(survey.cluster.devices, is_newly_lost)) co_await parts_.raise_epoch();

  if (leads && survey.has_untried) {
    auto search = parts_.maintenance.queued_repairs(/*untried=*/true, RepairCursor());
    RepairBatch batch = co_await search;
    co_await repair_all("checking and mending blobs", std::move(batch.jobs), true, setting);
  }
  // What has less than its redundancy comes before what is only draining.
  bool has_worked = co_await evacuate(/*is_urgent=*/true, setting);
  if (!has_worked && leads) has_worked = co_await verify_devices(survey.cluster, setting);
  if (!has_worked) has_worked = co_await evacuate(/*is_urgent=*/false, setting);
  if (has_worked || (leads && survey.has_untried)) co_return true;
  const bool is_stuck = std::ranges::any_of(evacuations_, [](const auto& entry) { return entry.second.has_failed; });
  if (!leads) {
    const std::lock_guard lock(mutex_);
    if (!is_stuck) trouble_.clear();
    co_return false;
  }

  if (!survey.has_tried) {
    retry_pause_ = parts_.lease;
    retries_ = {RepairCursor(), parts_.clock() + retry_pause_};
  } else if (parts_.clock() >= retries_.not_before) {
    RepairBatch batch = co_await parts_.maintenance.queued_repairs(/*untried=*/false, retries_.cursor);
    co_await repair_all("trying blobs again", std::move(batch.jobs), true, setting);
    if (!batch.next) retry_pause_ = std::min(2 * retry_pause_, kLongestRetryPause);
    retries_ = {batch.next.value_or(RepairCursor()), batch.next ? layout::Instant() : parts_.clock() + retry_pause_};
    co_return true;
  }
  if (survey.raised_bucket) {
    const bool had_work = co_await raise(*survey.raised_bucket, setting);
    if (had_work) co_return true;
  }
  const auto unfilled = std::ranges::find_if(survey.cluster.devices, [&](const DeviceRecord& device) {
    return device.is_filling && !device.is_draining && !setting.down.contains(device.id);
  });
  const bool is_filling = unfilled != survey.cluster.devices.end();
  if (is_filling) {
    const bool had_work = co_await fill(unfilled->id, unfilled->pool, setting);
    if (had_work) co_return true;
  }
  if (!survey.has_tried && !survey.raised_bucket && !is_filling && !is_stuck) {
    const std::lock_guard lock(mutex_);
    trouble_.clear();
  }
  co_return co_await scrub(survey, setting);
}

Task<bool> Repairer::evacuate(bool is_urgent, RepairSetting setting) {
  std::vector<layout::DeviceId> due;
  int least_margin = INT32_MAX;
  for (auto& [device, round] : evacuations_) {
    if (setting.given_up.contains(device) != is_urgent || parts_.clock() < round.not_before) continue;
    if (round.margin < 0) {
      // No segment is likely to have less, so a search for those would be wasted.
      const uint32_t parity = co_await parts_.maintenance.least_parity();
      round.margin =
          is_urgent ? std::max(0, static_cast<int>(parity) - static_cast<int>(setting.down.size())) : INT32_MAX;
      round.has_failed = false;
    }
    least_margin = std::min(least_margin, round.margin);
    due.push_back(device);
  }
  setting.most_margin = least_margin;
  for (const layout::DeviceId device : due) {
    Evacuation& round = evacuations_.at(device);
    if (round.margin == least_margin) co_await evacuate_a_batch(device, round, setting);
  }
  note_lacks();
  co_return !due.empty();
}

Task<> Repairer::evacuate_a_batch(layout::DeviceId device, Evacuation& round, RepairSetting& setting) {
  RepairBatch batch = co_await parts_.maintenance.blobs_on_device(device, round.cursor);
  std::erase_if(batch.jobs, [this](const RepairJob& job) { return !is_own_share(circumstances_.crew, job.blob); });
  const std::string activity =
      fmt::format("{} device {}", setting.given_up.contains(device) ? "rebuilding" : "draining", number(device));
  const BlobRepairer::Outcome left = co_await repair_all(activity, std::move(batch.jobs), false, setting);
  round.has_failed |= has_failed_;
  round.lack = std::max(round.lack, left.lack);
  round.next_margin = std::min(round.next_margin, left.least_margin);
  round.cursor = batch.next.value_or(RepairCursor());
  if (batch.next) co_return;
  round.margin = std::exchange(round.next_margin, INT32_MAX);
  if (round.margin != INT32_MAX) co_return;
  round.margin = -1;
  round.last_lack = std::exchange(round.lack, Lack::nothing);
  round.not_before = parts_.clock() + parts_.lease * (1 << round.waits);
  round.waits = round.last_lack == Lack::nothing ? 0 : std::min(round.waits + 1, kMostDoublingsOfAWait);
}

void Repairer::note_lacks() {
  std::vector<std::string> lacks;
  for (const auto& [device, round] : evacuations_) {
    const Lack lack = std::max(round.lack, round.last_lack);
    if (lack != Lack::nothing) lacks.push_back(describe_lack(device, lack, circumstances_.is_draining.at(device)));
  }
  const std::string text = fmt::format("{}", fmt::join(lacks, "; "));
  const std::lock_guard lock(mutex_);
  if (std::exchange(lacks_, text) != text && !text.empty()) spdlog::warn("repair is held up: {}", text);
}

// What cannot be read or repaired now joins the queue, so one pass is enough.
Task<bool> Repairer::verify_devices(const ClusterRecord& cluster, RepairSetting setting) {
  bool had_work = false;
  for (const DeviceRecord& device : cluster.devices) {
    if (device.unverified == 0) verifications_.erase(device.id);
    if (device.unverified == 0 || setting.down.contains(device.id)) continue;
    Verification& pass = verifications_[device.id];
    if (std::exchange(pass.unverified, device.unverified) != device.unverified) pass.cursor = {};
    RepairBatch batch = co_await parts_.maintenance.blobs_on_device(device.id, pass.cursor);
    for (RepairJob& job : batch.jobs) job.verify = true;
    setting.unverified_device = device.id;
    const std::string activity = fmt::format("verifying device {}", number(device.id));
    co_await repair_all(activity, std::move(batch.jobs), true, setting);
    pass.cursor = batch.next.value_or(RepairCursor());
    if (!batch.next) co_await parts_.maintenance.mark_verified(device.id, device.unverified);
    had_work = true;
  }
  co_return had_work;
}

Task<bool> Repairer::raise(Bucket bucket, RepairSetting setting) {
  if (bucket.id != raising_.id || bucket.scheme != raising_.scheme) raise_ = {};
  raising_ = bucket;
  raised_after_ = layout::BucketId{number(bucket.id) - 1};
  if (parts_.clock() < raise_.not_before) co_return false;

  RepairBatch batch = co_await parts_.maintenance.weak_blobs(bucket, raise_.cursor);
  if (!batch.jobs.empty()) {
    const ClusterStatus usage = co_await usage_of(bucket.pool);
    if (Space::of(usage.devices).is_nearly_full()) {
      raise_.not_before = parts_.clock() + parts_.lease;
      const std::lock_guard lock(mutex_);
      trouble_ = "the pool is over 90% full, so the redundancy of the bucket " + bucket.name + " is not being raised";
      co_return false;
    }
  }
  const std::string activity = "raising the redundancy of the bucket " + bucket.name;
  co_await repair_all(activity, std::move(batch.jobs), false, setting);
  if (has_failed_) {
    raise_.not_before = parts_.clock() + parts_.lease;
  } else if (batch.next) {
    raise_.cursor = *batch.next;
  } else {
    co_await parts_.maintenance.end_raise(bucket);
    raising_ = {};
    raised_after_ = bucket.id;
  }
  co_return true;
}

Task<ClusterStatus> Repairer::usage_of(PoolId pool) {
  ClusterStatus usage = co_await parts_.cluster.usage();
  const ClusterRecord cluster = co_await parts_.cluster.cluster();
  co_return within_pool(std::move(usage), cluster.devices, pool);
}

Task<bool> Repairer::fill(layout::DeviceId device, PoolId pool, RepairSetting setting) {
  const bool is_another = !rebalancer_ || rebalancer_->device() != device;
  if (is_another) fill_ = {};
  if (parts_.clock() < fill_.not_before || !parts_.arenas.open_arena_on(device)) co_return false;
  if (is_another || parts_.clock() >= rebalancer_measured_at_ + parts_.lease) {
    const ClusterStatus usage = co_await usage_of(pool);
    rebalancer_.emplace(device, usage);
    rebalancer_measured_at_ = parts_.clock();
  }
  RepairBatch batch = co_await parts_.maintenance.blobs_to_scrub(fill_.cursor);
  for (RepairJob& job : batch.jobs) job.verify = false;
  setting.rebalancer = &*rebalancer_;
  const std::string activity = fmt::format("filling device {}", number(device));
  co_await repair_all(activity, std::move(batch.jobs), false, setting);
  if (has_failed_) {
    fill_.not_before = parts_.clock() + parts_.lease;
  } else if (batch.next && !rebalancer_->is_done()) {
    fill_.cursor = *batch.next;
  } else {
    rebalancer_.reset();
    co_await parts_.cluster.set_filling(device, false);
  }
  co_return true;
}

Task<bool> Repairer::scrub(RepairSurvey survey, RepairSetting setting) {
  if (!survey.scrubbed_to) {
    if (parts_.options.scrub_every == 0ms || wall_time() < survey.scrub_began_at + parts_.options.scrub_every)
      co_return false;
    co_await parts_.maintenance.begin_scrub();
    co_return true;
  }
  const RepairCursor from{.text = *survey.scrubbed_to};
  RepairBatch batch = co_await parts_.maintenance.blobs_to_scrub(from);
  co_await repair_all("scrubbing", std::move(batch.jobs), true, setting);
  co_await parts_.maintenance.record_scrub(batch.next);
  co_return batch.next.has_value();
}

Task<BlobRepairer::Outcome> Repairer::repair_all(std::string activity, std::vector<RepairJob> jobs, bool keep_failures,
                                                 RepairSetting& setting) {
  if (!jobs.empty()) set_activity(std::move(activity));
  Batch batch{std::move(jobs), keep_failures, setting};
  for (const SizeClass& size_class : kSizeClasses) {
    setting.most_bytes = size_class.most_bytes;
    std::vector<Future<>> workers;
    while (workers.size() < std::min(size_class.at_once, batch.jobs.size()))
      workers.push_back(start(repair_in_turn(batch)));
    co_await all_of(std::move(workers));
    batch.jobs = std::exchange(batch.too_large, {});
    batch.next = 0;
  }
  co_return batch.left;
}

Task<> Repairer::repair_in_turn(Batch& batch) {
  while (batch.next < batch.jobs.size()) {
    const RepairJob job = batch.jobs[batch.next++];
    try {
      const BlobRepairer::Outcome outcome = co_await parts_.blob_repairer.repair(job, batch.setting);
      if (outcome.is_too_large) batch.too_large.push_back(job);
      batch.left.least_margin = std::min(batch.left.least_margin, outcome.least_margin);
      batch.left.lack = std::max(batch.left.lack, outcome.lack);
      continue;
    } catch (const Unreadable&) {
      continue;
    } catch (const std::runtime_error& error) {
      has_failed_ = true;
      const std::lock_guard lock(mutex_);
      if (trouble_.empty()) spdlog::warn("repair is held up: {}", error.what());
      trouble_ = error.what();
    }
    if (batch.keeps_failures) co_await parts_.maintenance.end_repair(job, job.scheme, RepairState::put_off);
  }
}

RepairSetting Repairer::watch_devices(const ClusterRecord& cluster) {
  RepairSetting setting(cluster, parts_.arenas.lost_devices(), parts_.options.share());
  setting.claimant = Claimant::repair;
  setting.pace = [this](uint64_t bytes) { pace(std::max(bytes, kLeastBytesPaid)); };
  std::map<layout::DeviceId, layout::Instant> down_since;
  std::map<layout::DeviceId, Evacuation> evacuations;
  Circumstances circumstances{.down = setting.down, .crew = parts_.crew()};
  const layout::Instant now = parts_.clock();
  const std::lock_guard lock(mutex_);
  for (const DeviceRecord& device : cluster.devices) {
    circumstances.is_draining[device.id] = device.is_draining;
    const auto known = down_since_.find(device.id);
    if (setting.down.contains(device.id)) {
      down_since[device.id] = known == down_since_.end() ? now : known->second;
      if (device.is_draining || now >= down_since[device.id] + parts_.options.grace) setting.given_up.insert(device.id);
    } else if (known != down_since_.end()) {
      // What could not be read or placed may be possible now.
      retry_pause_ = parts_.lease;
      retries_ = {};
    }
    if (!device.is_draining && !setting.given_up.contains(device.id)) continue;
    if (!device.is_draining && !evacuations_.contains(device.id)) {
      spdlog::warn("device {} has been down for too long, so its shards will be made again on others",
                   number(device.id));
    }
    evacuations[device.id] = {};
  }
  circumstances.given_up = setting.given_up;
  if (std::exchange(circumstances_, circumstances) != circumstances) {
    evacuations_ = std::move(evacuations);
    lacks_.clear();
  }
  down_since_ = std::move(down_since);
  return setting;
}

// Waits until the bytes before these have been paid for. Time spent idle earns nothing.
void Repairer::pace(uint64_t bytes) {
  std::unique_lock lock(mutex_);
  const auto is_stopping = [this] { return is_stopping_; };
  if (bytes == 0 ? is_stopping_ : stopped_.wait_until(lock, paid_until_, is_stopping)) throw Stopping();
  if (parts_.options.bytes_per_second == 0) return;
  // The rate is for all the gateways together.
  const uint64_t sharers = evacuations_.empty() ? 1 : circumstances_.crew.size;
  paid_until_ = std::max(paid_until_, std::chrono::steady_clock::now() - 10ms) +
                std::chrono::nanoseconds(sharers * bytes * 1'000'000'000 / parts_.options.bytes_per_second);
}

void Repairer::set_activity(std::string activity) {
  const std::lock_guard lock(mutex_);
  activity_ = std::move(activity);
}

void Repairer::stop() {
  const std::lock_guard lock(mutex_);
  is_stopping_ = true;
  stopped_.notify_all();
}

void Repairer::describe(ClusterStatus& status) const {
  status.repair.rewritten_bytes = parts_.blob_repairer.rewritten_bytes();
  status.repair.verified_bytes = parts_.blob_repairer.verified_bytes();
  status.repair.damaged_shards = parts_.blob_repairer.damaged_shards();
  const std::lock_guard lock(mutex_);
  status.repair.activity = activity_;
  status.repair.trouble = lacks_ + (lacks_.empty() || trouble_.empty() ? "" : "; ") + trouble_;
  for (DeviceStatus& device : status.devices) {
    const auto since = down_since_.find(layout::DeviceId{device.id});
    if (since != down_since_.end() && !device.reachable)
      device.down_for = std::chrono::floor<std::chrono::seconds>(parts_.clock() - since->second);
  }
}

}  // namespace crowfly::gateway
