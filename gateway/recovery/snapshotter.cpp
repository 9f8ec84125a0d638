#include "gateway/recovery/snapshotter.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "gateway/blobs/blob_upload.h"
#include "platform/async/loop.h"
#include "platform/random.h"

namespace crowfly::gateway {
namespace {

using namespace std::chrono_literals;

constexpr int kRestPerWork = 19;                        // So that it takes 5% of the time at most.
constexpr uint64_t kBytesReadAgainPerSecond = 8 << 20;  // On average.
constexpr std::chrono::milliseconds kLongestReadingInterval = 30s;
constexpr int kMostWorkPerCopy = 8;
constexpr size_t kBuffersInFlight = 4;
constexpr std::chrono::milliseconds kUsualInterval = 5min;
constexpr uint64_t kLeastBytesWorthShrinking = 1 << 20;

void answer(std::vector<Future<>::Promise> askers, const std::string& trouble) {
  const Error error(Code::service_unavailable, "No snapshot was taken: " + trouble);
  for (auto& asker : askers) asker.deliver(trouble.empty() ? nullptr : std::make_exception_ptr(error));
}

// By device, since one large new device gives the pool free space that no protected write can use.
bool needs_retired_space(const ClusterStatus& usage) {
  size_t devices = 0;
  size_t nearly_full = 0;
  for (const DeviceStatus& device : usage.devices) {
    if (device.draining) continue;
    const Space space = Space::of({&device, 1});
    if (device.retired_bytes > space.spare_bytes) return true;
    ++devices;
    nearly_full += space.is_nearly_full();
  }
  return 2 * nearly_full >= devices || Space::of(usage.devices).is_nearly_full();
}

bool takes_logs(const DeviceRecord& device) { return device.pool == kDefaultPool && !device.is_draining; }

std::chrono::milliseconds reading_interval(const std::vector<layout::Segment>& segments,
                                           std::chrono::milliseconds lease) {
  const std::chrono::milliseconds paced = std::chrono::seconds(segments.back().end() / kBytesReadAgainPerSecond);
  return std::max(paced, std::min(lease, kLongestReadingInterval));
}

// How many more devices it could lose. Below 0, it cannot be read. Nothing if it has lost none.
std::optional<int64_t> margin_without(const std::set<layout::DeviceId>& down, const StoredSnapshot& snapshot) {
  std::optional<int64_t> least;
  for (const layout::Segment& segment : snapshot.segments) {
    const auto lost = static_cast<int64_t>(segment.shards_on(down));
    if (lost > 0) least = std::min(least.value_or(INT64_MAX), int64_t{segment.parity} - lost);
  }
  return least;
}

}  // namespace

Snapshotter::Snapshotter(Catalog& catalog, engine::Engine& engine, Arenas& arenas, Buffers& buffers, Options options)
    : catalog_(catalog), engine_(engine), arenas_(arenas), buffers_(buffers), options_(std::move(options)) {
  try {
    const bool has_journal = Loop::wait_for([&] { return catalog.maintenance.survey_snapshots(); }).has_journal;
    Loop::wait_for([&] { return catalog.maintenance.keep_snapshot_whole(options_.every != 0ms || has_journal); });
  } catch (const Error&) {
    if (catalog.damage().empty()) throw;
  }
}

Task<> Snapshotter::run_once() {
  std::vector<Future<>::Promise> askers;
  {
    const std::lock_guard lock(mutex_);
    askers.swap(askers_);
  }
  std::string trouble;
  bool is_pressed = false;
  // Not even the anchors are written from a damaged catalog.
  if (const std::string damage = catalog_.damage(); !damage.empty()) co_return answer(std::move(askers), damage);
  try {
    const SnapshotSurvey survey = co_await catalog_.maintenance.survey_snapshots();
    if (survey.newest && askers.empty()) co_await read_again_if_due(*survey.newest);
    const bool does_journal_need_one = survey.is_journal_full || !flaw_in_journal(survey).empty();
    const bool is_enough =
        survey.has_journal && every(survey) == 0ms ? !does_journal_need_one : survey.is_current && survey.is_settled;
    if (is_enough && !is_worth_replacing(survey)) {
      const std::lock_guard lock(mutex_);
      trouble_.clear();
    }
    if (askers.empty() && !options_.membership.leads()) co_return;
    is_pressed = co_await is_short_of_space(survey);
    const bool has_shrunk = co_await has_catalog_shrunk(survey);
    if (askers.empty() && !is_pressed && !has_shrunk && !is_due(survey)) co_return;
    bool is_worth_another_try = false;
    try {
      co_await take(every(survey));
    } catch (const engine::Error&) {
      is_worth_another_try = true;  // Without that device.
    } catch (const SnapshotOvertaken&) {
      is_worth_another_try = true;
    }
    if (is_worth_another_try) co_await take(every(survey));
  } catch (const std::exception& error) {
    trouble = error.what();
  }
  if (stop_.stop_requested() || !catalog_.damage().empty()) co_return answer(std::move(askers), trouble);
  {
    const std::lock_guard lock(mutex_);
    if (!trouble.empty() && trouble_.empty()) spdlog::error("cannot take a snapshot of the catalog: {}", trouble);
    trouble_ = trouble;
  }
  answer(std::move(askers), trouble);  // Only now, so that a status which follows it shows the same.
  if (is_pressed && !trouble.empty()) {
    spdlog::warn(
        "the pool needs the space of deleted objects, so a restore of the last snapshot would not bring them back");
    co_await catalog_.maintenance.keep_snapshot_whole(false);
  }
}

// Damage that it meets also goes to repair, which gives the blob a new generation.
Task<> Snapshotter::read_again_if_due(const StoredSnapshot& snapshot) {
  if (snapshot.blob == last_read_ && options_.clock() < read_again_at_) co_return;
  std::string misreading;
  try {
    co_await read_back(snapshot.blob, snapshot.segments, arenas_.lost_devices());
  } catch (const engine::Error& error) {
    if (error.shows_damage()) misreading = error.what();
  }
  read_again_at_ = options_.clock() + reading_interval(snapshot.segments, options_.lease);
  const std::lock_guard lock(mutex_);
  if (!misreading.empty() && misreading_.empty()) spdlog::warn("the catalog's snapshot is damaged: {}", misreading);
  last_read_ = snapshot.blob;
  misreading_ = misreading;
}

std::string Snapshotter::flaw_in(const StoredSnapshot& snapshot) const {
  const std::optional<int64_t> margin = margin_without(arenas_.lost_devices(), snapshot);
  if (margin && *margin < 0) return "the last snapshot cannot be read, since too many of its devices are down";
  const std::lock_guard lock(mutex_);
  if (snapshot.blob == last_read_ && !misreading_.empty()) return "the last snapshot is damaged: " + misreading_;
  return margin ? "a device that holds some of the last snapshot is down" : "";
}

// Not if the devices that are up could hold none that is safer: the old one also survives their loss, once the others
// are back. Logs are never repaired, so the same goes for them.
bool Snapshotter::is_worth_replacing(const SnapshotSurvey& survey) const {
  const std::set<layout::DeviceId> down = arenas_.lost_devices();
  const int64_t up = std::ranges::count_if(survey.cluster.devices, [&](const DeviceRecord& device) {
    return takes_logs(device) && !down.contains(device.id);
  });
  for (const std::set<layout::DeviceId>& set : survey.closed_log_devices) {
    const int64_t left = std::ranges::count_if(set, [&down](layout::DeviceId one) { return !down.contains(one); });
    if (left < std::min(std::ssize(set), up)) return true;
  }
  if (!survey.newest) return false;
  const std::optional<int64_t> margin = margin_without(down, *survey.newest);
  const std::lock_guard lock(mutex_);
  return (margin && *margin < up - 1) || (survey.newest->blob == last_read_ && !misreading_.empty());
}

std::string Snapshotter::flaw_in_journal(const SnapshotSurvey& survey) const {
  if (!survey.has_journal) return "";
  if (!survey.is_journal_whole) return "it is not whole until the next snapshot";
  if (survey.has_weak_logs && arenas_.lost_devices().empty())
    return "some of it has too few copies until the next snapshot";
  for (const DeviceRecord& device : survey.cluster.devices) {
    const auto has_it = [&device](const auto& set) { return set.contains(device.id); };
    if (!takes_logs(device) && std::ranges::any_of(survey.closed_log_devices, has_it))
      return "some of it is on a draining device until the next snapshot";
  }
  return "";
}

std::chrono::milliseconds Snapshotter::every(const SnapshotSurvey& survey) const {
  return options_.every.value_or(survey.has_journal ? 0ms : kUsualInterval);
}

Task<bool> Snapshotter::has_catalog_shrunk(const SnapshotSurvey& survey) {
  const layout::Instant began = options_.clock();
  if (!survey.newest || survey.newest->segments.back().end() < kLeastBytesWorthShrinking) co_return false;
  if ((!survey.has_journal && every(survey) == 0ms) || !survey.cluster.may_allocate()) co_return false;
  if (began < rested_at_ || began < weigh_at_) co_return false;
  const uint64_t weight = co_await catalog_.maintenance.weight();
  weigh_at_ =
      options_.clock() + std::max<std::chrono::nanoseconds>(options_.lease, kRestPerWork * (options_.clock() - began));
  co_return weight < survey.newest_weight / 2;
}

bool Snapshotter::is_due(const SnapshotSurvey& survey) {
  const std::chrono::milliseconds interval = every(survey);
  if ((interval == 0ms && !survey.has_journal) || !survey.cluster.may_allocate()) return false;
  const layout::Instant now = options_.clock();
  // The wall clock only carries the interval over a restart.
  if (!due_at_) due_at_ = now + std::clamp(survey.timed_from + interval - wall_time(), 0ms, interval);
  if (now < rested_at_) return false;
  // After a rotation, so that the old key leads to nothing that is still kept.
  const bool has_new_key = survey.newest && survey.timed_from == WallTime();
  return survey.is_journal_full || !flaw_in_journal(survey).empty() || is_worth_replacing(survey) || has_new_key ||
         (interval > 0ms && !survey.is_current && now >= *due_at_);
}

Task<bool> Snapshotter::is_short_of_space(const SnapshotSurvey& survey) {
  const layout::Instant began = options_.clock();
  if (!survey.keeps_space || !survey.cluster.may_allocate()) co_return false;
  if (began < rested_at_ || began < look_at_space_at_) co_return false;
  const ClusterStatus usage = co_await catalog_.cluster.usage();
  look_at_space_at_ = options_.clock() + kRestPerWork * (options_.clock() - began);
  co_return needs_retired_space(usage);
}

Task<> Snapshotter::take(std::chrono::milliseconds interval) {
  const layout::Instant began = options_.clock();
  std::exception_ptr error;
  std::optional<BlobUpload> upload;
  std::chrono::nanoseconds copying{};
  try {
    auto begun = catalog_.maintenance.begin_snapshot(/*keep_whole=*/interval > 0ms, arenas_.lost_devices());
    const SnapshotStart start = co_await begun;
    SealedCopy copy;
    const MasterKey key(platform::random_bytes(MasterKey::kBytes));
    co_await copy.make(catalog_.maintenance, key, options_.scratch, stop_.get_token());
    copying = options_.clock() - began;
    upload.emplace(arenas_, buffers_, kBuffersInFlight, Demand{start.scheme, Claimant::snapshot}, options_.share);
    co_await upload->receive(copy, copy.size());
    NewBlob blob = co_await upload->flush();
    co_await require_read_back(blob);
    co_await catalog_.maintenance.add_snapshot(start, std::move(blob), key.secret());
    ++taken_;
  } catch (...) {
    error = std::current_exception();
  }
  if (error && upload) co_await upload->abandon();
  const layout::Instant ended = options_.clock();
  // Waiting for a device that has just been lost is no work.
  const std::chrono::nanoseconds took = std::min(ended - began, kMostWorkPerCopy * copying);
  rested_at_ = ended + std::max<std::chrono::nanoseconds>(
                           took, std::min(options_.lease, error && interval == 0ms ? 5s : interval));
  due_at_ = std::max(error ? ended : began + interval, ended + kRestPerWork * took);
  if (error) std::rethrow_exception(error);
  options_.anchors.publish();
}

Task<> Snapshotter::read_back(layout::BlobVersion blob, const std::vector<layout::Segment>& segments,
                              std::set<layout::DeviceId> skipped) {
  for (const layout::Segment& segment : segments) {
    const auto alone = std::make_shared<const layout::Layout>(layout::layout_of(blob, segment));
    engine::Verification wanted{.share = options_.share};
    for (const layout::Shard& shard : segment.shards) {
      if (!skipped.contains(shard.extent.device)) wanted.devices.insert(shard.extent.device);
    }
    if (stop_.stop_requested()) throw std::runtime_error("the gateway is stopping");
    Future<> verified;
    engine_.verify(alone, wanted, verified.when_done());
    co_await verified;
  }
}

Task<> Snapshotter::require_read_back(const NewBlob& blob) {
  try {
    const layout::BlobVersion version{blob.id};
    const std::set<layout::DeviceId> none;
    co_await read_back(version, blob.segments, none);
  } catch (const engine::Error& error) {
    if (error.shows_damage()) arenas_.note_failed_write(error.device());
    throw error.with_more(", when the new snapshot was read back");
  }
  read_again_at_ = options_.clock() + reading_interval(blob.segments, options_.lease);
  const std::lock_guard lock(mutex_);
  last_read_ = {blob.id};
  misreading_.clear();
}

Future<> Snapshotter::take_one() {
  Future<> taken;
  const std::lock_guard lock(mutex_);
  askers_.push_back(taken.promise());
  if (stop_.stop_requested()) answer(std::exchange(askers_, {}), "the gateway is stopping");
  return taken;
}

Task<> Snapshotter::make_copy(SealedCopy& copy) {
  return copy.make(catalog_.maintenance, options_.key, options_.scratch, stop_.get_token());
}

Task<> Snapshotter::describe(ClusterStatus& status) {
  const SnapshotSurvey survey = co_await catalog_.maintenance.survey_snapshots();
  status.awaits_writers = survey.cluster.awaits_writers;
  status.awaits_leases = survey.cluster.awaits_leases;
  status.snapshot.every = every(survey);
  status.journal.on = survey.has_journal;
  status.journal.trouble = flaw_in_journal(survey);
  if (survey.newest) {
    status.snapshot.taken = survey.newest->taken_at;
    status.snapshot.bytes = survey.newest->segments.back().end();
    status.snapshot.current = survey.is_current && survey.is_settled;
    status.snapshot.whole = survey.has_journal ? survey.is_journal_whole : survey.is_whole;
  }
  std::string flaw = survey.newest ? flaw_in(*survey.newest) : "";
  if (!flaw.empty() && every(survey) == 0ms && !survey.has_journal) flaw += "; crowfly admin snapshot takes another";
  const std::lock_guard lock(mutex_);
  status.snapshot.trouble =
      flaw + (flaw.empty() || trouble_.empty() ? "" : "; and no other could be taken: ") + trouble_;
}

void Snapshotter::stop() {
  const std::lock_guard lock(mutex_);
  stop_.request_stop();
  answer(std::exchange(askers_, {}), "the gateway is stopping");
}

}  // namespace crowfly::gateway
