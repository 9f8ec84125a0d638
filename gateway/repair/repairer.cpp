#include "gateway/repair/repairer.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace crowfly::gateway {
namespace {

using namespace std::chrono_literals;

// Small blobs cost mostly their syncs, so they are repaired side by side to share those.
constexpr uint64_t kSmallBlobBytes = 1 << 20;
constexpr size_t kSmallBlobsAtOnce = 16;
constexpr uint64_t kLeastBytesPaid = 64 << 10;
constexpr std::chrono::milliseconds kLongestRetryPause = 24h;

struct Stopping {};

}  // namespace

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
  const BlobRepairer::Setting setting = watch_devices(survey.cluster);
  if (!survey.cluster.may_allocate() || !parts_.leads()) {
    verifications_.clear();  // Another gateway may end one, and its count then starts again.
    co_return false;
  }

  if (survey.has_untried) {
    auto search = parts_.maintenance.queued_repairs(/*untried=*/true, RepairCursor());
    RepairBatch batch = co_await search;
    co_await repair_all("checking and mending blobs", std::move(batch.jobs), true, setting);
  }
  // What has less than its redundancy comes before what is only draining.
  bool has_worked = co_await evacuate(/*is_urgent=*/true, setting);
  if (!has_worked) has_worked = co_await verify_devices(survey.cluster, setting);
  if (!has_worked) has_worked = co_await evacuate(/*is_urgent=*/false, setting);
  if (has_worked || survey.has_untried) co_return true;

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
  const bool is_stuck = std::ranges::any_of(evacuations_, [](const auto& entry) { return entry.second.has_failed; });
  if (!survey.has_tried && !survey.raised_bucket && !is_filling && !is_stuck) {
    const std::lock_guard lock(mutex_);
    trouble_.clear();
  }
  co_return co_await scrub(survey, setting);
}

Task<bool> Repairer::evacuate(bool is_urgent, const BlobRepairer::Setting& setting) {
  bool had_work = false;
  for (auto& [device, round] : evacuations_) {
    if (setting.given_up.contains(device) != is_urgent || parts_.clock() < round.not_before) continue;
    RepairBatch batch = co_await parts_.maintenance.blobs_on_device(device, round.cursor);
    if (round.not_before != layout::Instant()) round.has_failed = false;
    round.cursor = batch.next.value_or(RepairCursor());
    round.not_before = batch.next ? layout::Instant() : parts_.clock() + parts_.lease;
    const std::string activity = fmt::format("{} device {}", is_urgent ? "rebuilding" : "draining", number(device));
    co_await repair_all(activity, std::move(batch.jobs), false, setting);
    round.has_failed |= has_failed_;
    had_work = true;
  }
  co_return had_work;
}

// What cannot be read or repaired now joins the queue, so one pass is enough.
Task<bool> Repairer::verify_devices(const ClusterRecord& cluster, BlobRepairer::Setting setting) {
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

Task<bool> Repairer::raise(Bucket bucket, const BlobRepairer::Setting& setting) {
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

Task<bool> Repairer::fill(layout::DeviceId device, PoolId pool, BlobRepairer::Setting setting) {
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

Task<bool> Repairer::scrub(RepairSurvey survey, const BlobRepairer::Setting& setting) {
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

Task<> Repairer::repair_all(std::string activity, std::vector<RepairJob> jobs, bool keep_failures,
                            const BlobRepairer::Setting& setting) {
  if (jobs.empty()) co_return;
  set_activity(std::move(activity));
  BlobRepairer::Setting for_small = setting;
  for_small.most_bytes = kSmallBlobBytes;
  std::vector<RepairJob> large;
  for (size_t first = 0; first < jobs.size(); first += kSmallBlobsAtOnce) {
    std::vector<Future<>> repairs;
    for (size_t index = first; index < std::min(first + kSmallBlobsAtOnce, jobs.size()); ++index) {
      repairs.push_back(start(repair_one(jobs[index], keep_failures, for_small, large)));
    }
    std::exception_ptr error;
    for (Future<>& repair : repairs) {
      try {
        co_await repair;
      } catch (...) {
        error = std::current_exception();
      }
    }
    if (error) std::rethrow_exception(error);
  }
  for (const RepairJob& job : std::exchange(large, {})) co_await repair_one(job, keep_failures, setting, large);
}

// With `keep_failure`, a job that fails is queued, since no search would find it again.
Task<> Repairer::repair_one(RepairJob job, bool keep_failure, const BlobRepairer::Setting& setting,
                            std::vector<RepairJob>& too_large) {
  try {
    const BlobRepairer::Outcome outcome = co_await parts_.blob_repairer.repair(job, setting);
    if (outcome == BlobRepairer::Outcome::too_large) too_large.push_back(job);
    co_return;
  } catch (const BlobRepairer::Unreadable&) {
    co_return;
  } catch (const std::runtime_error& error) {
    has_failed_ = true;
    const std::lock_guard lock(mutex_);
    if (trouble_.empty()) spdlog::warn("repair is held up: {}", error.what());
    trouble_ = error.what();
  }
  if (keep_failure) co_await parts_.maintenance.end_repair(job, job.scheme, RepairState::put_off);
}

BlobRepairer::Setting Repairer::watch_devices(const ClusterRecord& cluster) {
  BlobRepairer::Setting setting =
      BlobRepairer::Setting::of(cluster, parts_.arenas.lost_devices(), parts_.options.share());
  setting.is_upkeep = true;
  setting.pace = [this](uint64_t bytes) { pace(std::max(bytes, kLeastBytesPaid)); };
  std::map<layout::DeviceId, layout::Instant> down_since;
  std::map<layout::DeviceId, Round> evacuations;
  const layout::Instant now = parts_.clock();
  const std::lock_guard lock(mutex_);
  for (const DeviceRecord& device : cluster.devices) {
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
    evacuations[device.id] = evacuations_[device.id];
  }
  down_since_ = std::move(down_since);
  evacuations_ = std::move(evacuations);
  return setting;
}

// Waits until the bytes before these have been paid for. Time spent idle earns nothing.
void Repairer::pace(uint64_t bytes) {
  std::unique_lock lock(mutex_);
  const auto is_stopping = [this] { return is_stopping_; };
  if (bytes == 0 ? is_stopping_ : stopped_.wait_until(lock, paid_until_, is_stopping)) throw Stopping();
  paid_until_ = std::max(paid_until_, std::chrono::steady_clock::now() - 10ms) +
                std::chrono::nanoseconds(bytes * 1'000'000'000 / parts_.options.bytes_per_second);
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
  status.repair.trouble = trouble_;
  for (DeviceStatus& device : status.devices) {
    const auto since = down_since_.find(layout::DeviceId{device.id});
    if (since != down_since_.end() && !device.reachable)
      device.down_for = std::chrono::floor<std::chrono::seconds>(parts_.clock() - since->second);
  }
}

}  // namespace crowfly::gateway
