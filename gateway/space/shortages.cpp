#include "gateway/space/shortages.h"

#include <fmt/format.h>

#include <algorithm>

namespace crowfly::gateway {
namespace {

using namespace std::chrono_literals;

// Under the read timeouts of common clients, while three attempts outlast the default lease.
constexpr auto kLongestWait = 12s;
constexpr auto kRefusalRememberedFor = 1min;
constexpr uint64_t kLeastExpectedBytes = 8 << 20;
constexpr uint64_t kLargeWritesPerPool = 16;
constexpr uint64_t kLeastReliefBytes = 1 << 20;  // Snapshots come and go too.

using Room = Shortages::Room;

Room room_for(const Shortages::Wait& wait, const ClusterStatus& usage, const ClusterRecord& cluster,
              const std::set<layout::DeviceId>& down, uint64_t cached_bytes) {
  Room room;
  uint64_t usable_bytes = 0;
  uint64_t overdrawn_bytes = 0;  // Of the headroom.
  std::vector<layout::Pool::Member> members;
  for (const DeviceStatus& device : usage.devices) {
    const auto record = std::ranges::find(cluster.devices, layout::DeviceId{device.id}, &DeviceRecord::id);
    if (record == cluster.devices.end() || record->pool != wait.pool || record->is_draining) continue;
    if (down.contains(record->id)) continue;
    room.all_bytes += device.all_bytes();
    room.free_bytes += device.free_bytes;
    room.retired_bytes += device.retired_bytes;
    const uint64_t kept = wait.claimant == Claimant::cache ? blocks_kept_from_caches(*record) : 0;
    const uint64_t headroom = (cluster.headroom_blocks(*record) + kept) * layout::kBlockBytes;
    const uint64_t bytes = device.free_bytes + device.retired_bytes;
    if (bytes <= headroom && cached_bytes == 0) continue;
    (bytes > headroom ? usable_bytes : overdrawn_bytes) += std::max(bytes, headroom) - std::min(bytes, headroom);
    members.push_back({record->id, record->jbof, record->blocks});
  }
  const uint64_t width = std::min<uint64_t>(layout::Pool(std::move(members)).widest(wait.scheme),
                                            layout::divide_up(wait.bytes, layout::kStripeUnitBytes));
  if (width == 0) return room;
  const uint64_t evictable_bytes = cached_bytes - std::min(cached_bytes, overdrawn_bytes);
  room.object_bytes = (usable_bytes + evictable_bytes) / (width + wait.scheme.parity) * width;
  room.needed_bytes = layout::divide_up(wait.bytes, width) * (width + wait.scheme.parity);
  room.lacking_bytes = room.needed_bytes - std::min(room.needed_bytes, usable_bytes);
  return room;
}

Error space_is_returning(uint64_t needed_bytes, uint64_t retired_bytes, std::chrono::seconds delay,
                         bool awaits_snapshot) {
  return Error(Code::slow_down,
               fmt::format("The pool has no room yet for {} more bytes. {} bytes of deleted and replaced objects "
                           "will be free in about {} s{}, unless readers still hold them; try again then.",
                           needed_bytes, retired_bytes, delay.count(),
                           awaits_snapshot ? ", a lease after the snapshot that has been asked for" : ""))
      .with_headers({{"Retry-After", std::to_string(delay.count())}});
}

}  // namespace

void Shortages::start(Options options) {
  const std::lock_guard lock(mutex_);
  options_ = std::move(options);
  is_started_ = true;
}

void Shortages::stop() {
  const std::lock_guard lock(mutex_);
  is_started_ = false;
  for (Waiter& waiter : std::exchange(waiters_, {})) waiter.promise.deliver();
}

Future<> Shortages::wait_for_room(Wait& wait) {
  const std::lock_guard lock(mutex_);
  if (!options_.clock) throw pool_is_full(wait.bytes);
  if (!is_started_) throw Error(Code::service_unavailable, "The pool has no room now, and the gateway is stopping.");
  const layout::Instant now = options_.clock();
  if (!wait.until) wait.until = now + kLongestWait;
  Future<> room;
  waiters_.push_back({&wait, now, room.promise()});
  return room;
}

bool Shortages::must_look() {
  const layout::Instant now = options_.clock();
  const std::lock_guard lock(mutex_);
  std::erase_if(refusals_, [now](const auto& entry) { return now >= entry.second.at + kRefusalRememberedFor; });
  const bool has_new = std::ranges::any_of(refusals_, [](const auto& entry) { return !entry.second.spare_bytes; });
  if (waiters_.empty() && !has_new && (refusals_.empty() || now < next_look_at_)) return false;
  next_look_at_ = now + 1s;
  return true;
}

Task<> Shortages::run_once() {
  if (!must_look()) co_return;
  std::vector<Waiter> waiters;
  {
    // Only these were refused before the catalog is read.
    const std::lock_guard lock(mutex_);
    waiters.swap(waiters_);
  }
  ClusterStatus usage;
  SnapshotSurvey survey;
  CachedByPool cached;
  try {
    survey = co_await catalog_.maintenance.survey_snapshots();
    cached = co_await catalog_.caches.survey();  // First, so that what is evicted meanwhile is not missed by both.
    usage = co_await catalog_.cluster.usage();
  } catch (...) {
    for (Waiter& waiter : waiters) waiter.promise.deliver(std::current_exception());
    throw;
  }
  forget_relieved(usage, survey.cluster);
  for (Waiter& waiter : waiters) {
    bool is_due = true;
    try {
      is_due = should_retry(waiter, usage, survey, cached[waiter.wait->pool].most_device_bytes);
    } catch (const Error& error) {
      if (error.code() == Code::slow_down && waiter.wait->claimant != Claimant::cache) note_refusal(waiter.wait->pool);
      // Delivered once this handler has ended, so that only the waiter's thread holds the exception.
      waiter.promise.outcome().fail(std::current_exception());
    }
    const std::lock_guard lock(mutex_);
    is_due || !is_started_ ? waiter.promise.deliver() : waiters_.push_back(std::move(waiter));
  }
}

// False if it should go on waiting. Throws Error if it should give up.
bool Shortages::should_retry(const Waiter& waiter, const ClusterStatus& usage, const SnapshotSurvey& survey,
                             uint64_t cached_bytes) {
  Wait& wait = *waiter.wait;
  const Room room = room_for(wait, usage, survey.cluster, options_.lost_devices(), cached_bytes);
  if (room.object_bytes < wait.bytes) {
    if (room_for(wait, usage, survey.cluster, {}, cached_bytes).object_bytes < wait.bytes)
      throw pool_is_full(wait.bytes);
    throw Error(Code::service_unavailable,
                "The devices that have room for the write are down; `crowfly admin status` names them.");
  }
  const auto tried_with = std::exchange(wait.tried_with, std::pair(room.free_bytes, room.retired_bytes));
  if (room.retired_bytes == 0 && cached_bytes == 0) {
    // The last of it may have come back since the write was refused.
    if (!tried_with || tried_with->second > 0) return true;
    throw pool_is_full(wait.bytes);
  }

  if (survey.keeps_space) hasten_snapshot();
  const layout::Instant now = options_.clock();
  ask_caches(wait, room, cached_bytes, /*has_failed_with_it=*/tried_with == wait.tried_with);
  if (now < *wait.until) return tried_with != wait.tried_with || now >= waiter.since + options_.lease / 5;
  layout::Instant free_at = options_.reclaimed_by();
  if (survey.keeps_space) free_at = std::max(free_at, (snapshot_ ? now : next_snapshot_at_) + options_.lease);
  const auto delay = std::chrono::ceil<std::chrono::seconds>(std::max(free_at, now) - now) + 1s;
  throw space_is_returning(wait.bytes, room.retired_bytes, delay, survey.keeps_space);
}

void Shortages::ask_caches(const Wait& wait, const Room& room, uint64_t cached_bytes, bool has_failed_with_it) {
  const layout::Instant now = options_.clock();
  const std::lock_guard lock(mutex_);
  uint64_t more = room.lacking_bytes;
  if (has_failed_with_it && room.retired_bytes == 0) more = room.needed_bytes;  // For gaps, or uneven devices.
  if (wait.claimant != Claimant::cache) {
    caches_wait_until_[wait.pool] = now + options_.lease;
    // Unless one large write explains the shortage, many are coming, and nothing says how many. Evicting for a few in
    // each lease would outlast their clients' retries.
    const Expected& largest = largest_writes_[wait.pool];
    const uint64_t most_bytes = std::max(room.needed_bytes, now < largest.until ? largest.bytes : 0);
    if (has_failed_with_it && most_bytes < room.all_bytes / kLargeWritesPerPool) more = cached_bytes;
  }
  if (more == 0) return;
  uint64_t& wanted = wanted_[wait.pool].spare_bytes;
  wanted = std::max(wanted, room.free_bytes + room.retired_bytes + more);
}

// At most one in each lease, so that a pool which stays short does not spend its time on snapshots.
void Shortages::hasten_snapshot() {
  if (snapshot_ && snapshot_->await_ready()) snapshot_.reset();
  const layout::Instant now = options_.clock();
  if (snapshot_ || now < next_snapshot_at_) return;
  next_snapshot_at_ = now + options_.lease;
  snapshot_ = options_.take_snapshot();
}

void Shortages::admit(PoolId pool, Claimant claimant) const {
  if (claimant != Claimant::cache) return;
  const std::lock_guard lock(mutex_);
  const auto until = caches_wait_until_.find(pool);
  if (until == caches_wait_until_.end() || options_.clock() >= until->second) return;
  const auto delay = std::chrono::ceil<std::chrono::seconds>(until->second - options_.clock());
  throw Error(Code::slow_down, "The pool is short of space, and ordinary buckets come before a cache; try again later.")
      .with_headers({{"Retry-After", std::to_string(delay.count())}});
}

void Shortages::expect(PoolId pool, const layout::Scheme& scheme, Claimant claimant, uint64_t bytes) {
  if (bytes < kLeastExpectedBytes || claimant == Claimant::cache) return;
  const std::lock_guard lock(mutex_);
  if (!is_started_) return;
  bytes = least_device_bytes(scheme, bytes);
  uint64_t& wanted = wanted_[pool].usable_bytes;
  wanted = std::max(wanted, bytes);
  const layout::Instant now = options_.clock();
  Expected& largest = largest_writes_[pool];
  if (bytes >= largest.bytes || now >= largest.until) largest = {bytes, now + 2 * options_.lease + kLongestWait};
}

std::map<PoolId, Shortages::Wanted> Shortages::take_wanted() {
  const std::lock_guard lock(mutex_);
  return std::exchange(wanted_, {});
}

void Shortages::note_refusal(PoolId pool) {
  const std::lock_guard lock(mutex_);
  if (is_started_) refusals_[pool] = {options_.clock(), std::nullopt};
}

// Reserved space counts as spare, or a refused write would seem to bring relief by giving back its own.
void Shortages::forget_relieved(const ClusterStatus& usage, const ClusterRecord& cluster) {
  const std::lock_guard lock(mutex_);
  for (auto next = refusals_.begin(); next != refusals_.end();) {
    auto& [pool, refusal] = *next;
    const uint64_t spare_bytes = Space::of(within_pool(usage, cluster.devices, pool).devices).spare_bytes;
    refusal.spare_bytes = std::min(spare_bytes, refusal.spare_bytes.value_or(spare_bytes));
    next = spare_bytes >= *refusal.spare_bytes + kLeastReliefBytes ? refusals_.erase(next) : std::next(next);
  }
}

std::set<PoolId> Shortages::refusing_pools() const {
  const std::lock_guard lock(mutex_);
  std::set<PoolId> pools;
  for (const auto& [pool, refusal] : refusals_) pools.insert(pool);
  return pools;
}

}  // namespace crowfly::gateway
