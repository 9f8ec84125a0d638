#include "gateway/catalog/caches/cache_catalog.h"

#include <fmt/core.h>

#include <algorithm>

#include "gateway/catalog/caches/eviction.h"
#include "gateway/catalog/steps.h"
#include "layout/stored_form.h"

namespace crowfly::gateway {
namespace {

using Use = RecentUses::Use;

constexpr std::string_view kNoRedundancy = "none";
constexpr size_t kUsesPerCommit = 2'000;
// A read is stored only if it moves its object by more than this share of the cache's ages. So however often an object
// is read, it is stored only so many times while the cache turns over.
constexpr uint64_t kAgesPerCache = 16;

const sql::Select<bool(layout::BucketId)> kHasUploads{{kUploads}, "SELECT 1 FROM uploads WHERE bucket = $1 LIMIT 1"};
const sql::Select<bool(layout::BucketId)> kHasWriters{
    {kReservations}, "SELECT 1 FROM reservations WHERE quarantined = 0 AND ended_at IS NULL AND bucket = $1 LIMIT 1"};
const sql::Select<std::pair<layout::DeviceId, uint64_t>()> kClientsBlocks{
    {kReservations, kExtents},
    sql::with_hints("SELECT device, sum(blocks) FROM reservations r {} JOIN extents e {} ON state = 'reserved' AND "
                    "owner = r.id WHERE quarantined = 0 AND ended_at IS NULL AND bucket IS NOT NULL GROUP BY device",
                    "CROSS", "INDEXED BY reserved_extents")};
const sql::Select<uint64_t(layout::BucketId)> kOldestUse{
    {kCacheEntries}, "SELECT used FROM cache_entries WHERE bucket = $1 ORDER BY used LIMIT 1"};
const sql::Select<sql::Bytes(layout::RowId)> kPlacementsOfRow{
    {kPieces, kBlobs}, sql::with_batch_form("SELECT placement FROM pieces JOIN blobs ON id = blob WHERE row = {0}")};

void require_unused(sql::Transaction& db, const BucketRow& row) {
  const Bucket& bucket = row.bucket;
  const auto refuse = [&](const Code& code, std::string_view cause) {
    return Error(code,
                 fmt::format("The bucket {} {}, so it cannot {}.", bucket.name, cause,
                             row.is_cache() ? "stop being a cache" : "become a cache, which drops objects by itself"),
                 {{"BucketName", bucket.name}});
  };
  if (bucket.has_object_lock) throw refuse(Code::invalid_bucket_state, "has object lock");
  if (bucket.versioning != Versioning::never) throw refuse(Code::invalid_bucket_state, "has or had versioning");
  if (row.stored.objects > 0) throw refuse(Code::bucket_not_empty, "holds objects");
  if (db.value(kHasUploads, bucket.id)) throw refuse(Code::bucket_not_empty, "has unfinished multipart uploads");
  if (db.value(kHasWriters, bucket.id)) throw refuse(Code::bucket_not_empty, "is being written to");
}

std::vector<Use> worth_storing(sql::Transaction& db, const std::vector<Use>& uses) {
  for (const Use& use : uses) db.prefetch_rows(kCacheEntries, use.row);
  std::map<layout::BucketId, uint64_t> least_moves;
  std::vector<Use> kept;
  for (const Use& use : uses) {
    const auto entry = db.get(kCacheEntries, use.row);
    if (!entry) continue;
    const auto [least, is_new] = least_moves.try_emplace(entry->bucket);
    if (is_new) {
      const uint64_t clock = db.at(kBuckets, entry->bucket).cache_clock;
      const uint64_t ages = clock - std::min(clock, db.value(kOldestUse, entry->bucket));
      least->second = std::max(kCacheClockStep, ages / kAgesPerCache);
    }
    if (use.at >= entry->used + least->second) kept.push_back(use);
  }
  return kept;
}

struct StoreUses {
  std::vector<Use> uses;

  size_t keys() const { return uses.size(); }

  void prefetch(sql::Transaction& db) const {
    for (const Use& use : uses) db.prefetch_rows(kCacheEntries, use.row);
  }

  void operator()(sql::Transaction& db) const {
    for (const Use& use : uses)
      db.update(kCacheEntries, use.row, [&](CacheEntryRow& entry) { entry.used = std::max(entry.used, use.at); });
  }
};

std::set<layout::RowId> unreadable_among(sql::Transaction& db, const std::vector<layout::RowId>& rows,
                                         const std::set<layout::DeviceId>& down) {
  const auto is_lost = [&down](const layout::Segment& segment) { return segment.shards_on(down) > segment.parity; };
  for (const layout::RowId row : rows) db.prefetch(kPlacementsOfRow, row);
  std::set<layout::RowId> unreadable;
  for (const layout::RowId row : rows) {
    std::optional<bool> is_readable;  // Nothing if it has gone since it was found, as when it was evicted for this.
    for (const sql::Bytes placement : db.rows(kPlacementsOfRow, row))
      is_readable = is_readable.value_or(true) && std::ranges::none_of(layout::decode_placement(placement), is_lost);
    if (!is_readable.value_or(false)) unreadable.insert(row);
  }
  return unreadable;
}

}  // namespace

Future<protocol::BucketUsage> CacheCatalog::set_size(BucketName bucket, uint64_t bytes) {
  return steps::write_access(database_, [name = std::move(bucket), bytes](sql::Transaction& db) {
    BucketRow row = steps::bucket_row(db, name);
    if (row.is_cache() != (bytes > 0)) {
      require_unused(db, row);
      if (bytes > 0 && row.redundancy.empty()) row.redundancy = kNoRedundancy;
      if (bytes == 0 && row.redundancy == kNoRedundancy) row.redundancy.clear();
    }
    row.cache_bytes = bytes;
    db.put(kBuckets, row);
    steps::choose_schemes(db);
    db.update(kBuckets, row.bucket.id, [](BucketRow& now) { now.is_raised &= now.usage().bytes > 0; });
    return quotas::usage_of(db, row);
  });
}

Future<CachedByPool> CacheCatalog::survey() {
  return database_.read([](sql::Transaction& db) {
    CachedByPool pools;
    for (const BucketRow& cache : caches::every_cache(db)) {
      CachedSpace& space = pools[cache.bucket.pool];
      space.object_bytes += cache.usage().bytes;
      space.most_device_bytes += caches::most_device_bytes(cache);
      space.has_oversized |= cache.usage().bytes > cache.cache_bytes;
    }
    return pools;
  });
}

// A use stays in memory until it is stored, so that an eviction meanwhile sees it.
Task<> CacheCatalog::record_uses() {
  const std::vector<Use> all = uses_.all();
  for (size_t done = 0; done < all.size(); done += kUsesPerCommit) {
    const auto some = std::span(all).subspan(done, std::min(kUsesPerCommit, all.size() - done));
    auto chosen = database_.read(
        [uses = std::vector(some.begin(), some.end())](sql::Transaction& db) { return worth_storing(db, uses); });
    StoreUses storing;
    storing.uses = co_await chosen;
    if (!storing.uses.empty()) {
      auto stored = database_.write(std::move(storing));
      co_await stored;
    }
    uses_.forget(some);
  }
}

Future<bool> CacheCatalog::trim() {
  const auto work = [&uses = uses_](sql::Transaction& db) {
    for (const BucketRow& cache : caches::every_cache(db)) {
      const uint64_t used = cache.usage().bytes;
      if (used <= cache.cache_bytes) continue;
      return !caches::evict(db, uses, {{cache.bucket.id}, quotas::more(used - cache.cache_bytes)}).buckets.empty();
    }
    return false;
  };
  return database_.write(work, Job::Priority::deletion);
}

Future<bool> CacheCatalog::give_way(PoolId pool, SpareGoal goal, std::set<layout::DeviceId> down) {
  const auto work = [&uses = uses_, pool, goal, down = std::move(down)](sql::Transaction& db) {
    std::map<layout::DeviceId, uint64_t> clients_blocks;
    for (const auto& [device, blocks] : db.rows(kClientsBlocks)) clients_blocks[device] = blocks;
    uint64_t spare = 0;
    uint64_t in_arenas = 0;
    for (const DeviceStatus& device : within_pool(steps::usage(db), steps::devices(db), pool).devices) {
      if (device.draining || down.contains(layout::DeviceId{device.id})) continue;
      spare += device.free_bytes + device.retired_bytes;
      in_arenas += device.reserved_bytes - clients_blocks[layout::DeviceId{device.id}] * layout::kBlockBytes;
    }
    caches::Shortfall shortfall;
    shortfall.device_bytes = std::max(static_cast<int64_t>(goal.bytes - spare),
                                      static_cast<int64_t>(goal.bytes_with_arenas - spare - in_arenas));
    for (const BucketRow& cache : caches::every_cache(db)) {
      if (cache.bucket.pool == pool && cache.usage().bytes > 0) shortfall.buckets.push_back(cache.bucket.id);
    }
    if (shortfall.is_over()) return false;
    // What it has freed is only an estimate, so the next batch measures again.
    return !caches::evict(db, uses, std::move(shortfall)).buckets.empty();
  };
  return database_.write(work, Job::Priority::deletion);
}

Task<std::set<layout::RowId>> CacheCatalog::evict_unreadable(std::vector<layout::RowId> rows,
                                                             std::set<layout::DeviceId> down) {
  std::set<layout::RowId> unreadable;
  if (down.empty()) co_return unreadable;
  auto found = database_.read([rows = std::move(rows), down = std::move(down)](sql::Transaction& db) {
    return unreadable_among(db, rows, down);
  });
  unreadable = co_await found;
  if (!unreadable.empty()) evict_soon(unreadable);
  co_return unreadable;
}

void CacheCatalog::evict_soon(std::set<layout::RowId> rows) {
  const auto work = [rows = std::move(rows)](sql::Transaction& db) {
    for (const layout::RowId row : rows) db.prefetch_rows(kCacheEntries, row);
    for (const layout::RowId row : rows) caches::evict_row(db, row);
  };
  std::ignore = database_.write(work, Job::Priority::deletion);
}

}  // namespace crowfly::gateway
