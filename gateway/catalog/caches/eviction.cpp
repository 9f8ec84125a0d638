#include "gateway/catalog/caches/eviction.h"

#include <fmt/core.h>

#include <algorithm>

#include "gateway/catalog/prefetch.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

constexpr size_t kEntriesPerPage = 64;
constexpr size_t kEntriesPerEviction = 2'048;
// Evicting up to this share of a cache beyond what is needed spares the next writes a search, and PostgreSQL its round
// trips.
constexpr uint64_t kSlacksPerCache = 100;

const sql::Select<BucketRow()> kCacheBuckets{{kBuckets}, kBuckets.select() + " WHERE cache_bytes > 0 ORDER BY id"};
const sql::Select<CacheEntryRow(layout::BucketId, uint64_t, std::string, size_t)> kLeastRecentlyUsed{
    {kCacheEntries},
    kCacheEntries.select() +
        " WHERE bucket = $1 AND used < $2 AND (upload = '' OR upload != $3) ORDER BY used LIMIT $4"};

const sql::Select<std::string(size_t)> kMiscountedCaches{
    {kCacheEntries, kBuckets},
    "SELECT name FROM (SELECT bucket FROM ("
    " SELECT bucket, size AS bytes, CASE WHEN upload = '' THEN 1 ELSE 0 END AS objects FROM cache_entries UNION ALL"
    " SELECT id, -bytes - pending_bytes, -objects FROM buckets WHERE cache_bytes > 0) AS counted"
    " GROUP BY bucket HAVING sum(bytes) != 0 OR sum(objects) != 0) AS wrong JOIN buckets ON id = bucket LIMIT $1"};

double fullness(const BucketRow& row) {
  return static_cast<double>(row.usage().bytes) / static_cast<double>(row.cache_bytes);
}

std::optional<BucketRow> fullest(sql::Transaction& db, const std::vector<layout::BucketId>& buckets) {
  std::optional<BucketRow> found;
  for (const layout::BucketId id : buckets) {
    auto row = db.get(kBuckets, id);
    if (row && row->is_cache() && (!found || fullness(*row) > fullness(*found))) found = std::move(row);
  }
  return found;
}

// Gives the page's entries their latest uses, and leaves those that are still the oldest, in order.
void apply_uses(sql::Transaction& db, const RecentUses& uses, std::vector<CacheEntryRow>& page) {
  const uint64_t end = page.size() < kEntriesPerPage ? UINT64_MAX : page.back().used;
  for (CacheEntryRow& entry : page) {
    db.learn(kCacheEntries, entry);
    const uint64_t used = uses.last_use(entry.row);
    if (used <= entry.used) continue;
    entry.used = used;
    db.put(kCacheEntries, entry);
  }
  std::erase_if(page, [end](const CacheEntryRow& entry) { return entry.used > end; });
  std::ranges::stable_sort(page, {}, &CacheEntryRow::used);
}

// Takes the victims off the shortfall, and drops the rest from the page.
void choose_victims(const BucketRow& cache, std::vector<CacheEntryRow>& page, caches::Shortfall& shortfall) {
  auto slack = static_cast<int64_t>(cache.usage().bytes / kSlacksPerCache);
  size_t chosen = 0;
  for (const CacheEntryRow& entry : page) {
    const auto taken = static_cast<int64_t>(layout::round_up(entry.size, layout::kBlockBytes));
    if (shortfall.is_met()) slack -= std::max<int64_t>(taken, layout::kBlockBytes);
    if (slack < 0 || (shortfall.is_met() && !entry.upload_id.empty())) break;
    shortfall.amount.bytes -= static_cast<int64_t>(entry.size);
    shortfall.amount.objects -= entry.upload_id.empty() ? 1 : 0;
    shortfall.device_bytes -= taken * (1 + cache.bucket.scheme.parity);
    ++chosen;
  }
  page.resize(chosen);
}

}  // namespace

void caches::require_fits(const BucketRow& bucket, uint64_t bytes) {
  if (!bucket.is_cache() || bytes <= bucket.cache_bytes) return;
  throw Error(Code::entity_too_large,
              fmt::format("The bucket {} is a cache of {} bytes, so it cannot hold an object of {} or more.",
                          bucket.bucket.name, bucket.cache_bytes, bytes),
              {{"ProposedSize", std::to_string(bytes)}, {"MaxSizeAllowed", std::to_string(bucket.cache_bytes)}});
}

void caches::add_entry(sql::Transaction& db, CacheEntryRow entry) {
  BucketRow row = db.at(kBuckets, entry.bucket);
  if (!row.is_cache()) return;
  require_fits(row, entry.size);
  entry.used = row.cache_clock += kCacheClockStep;
  db.put(kBuckets, row);
  db.insert(kCacheEntries, entry);
}

void caches::drop_entry(sql::Transaction& db, layout::BucketId bucket, layout::RowId row) {
  if (db.at(kBuckets, bucket).is_cache()) db.erase(kCacheEntries, row);
}

std::vector<BucketRow> caches::every_cache(sql::Transaction& db) { return db.all(kCacheBuckets); }

uint64_t caches::most_device_bytes(const BucketRow& cache) {
  const protocol::Usage usage = cache.usage();
  return usage.bytes == 0 ? 0 : (usage.bytes + usage.objects * layout::kBlockBytes) * (1 + cache.bucket.scheme.parity);
}

// An ordinary bucket comes before every cache under the quota. A cache displaces only its own tenant's.
std::vector<layout::BucketId> caches::giving_way_to(sql::Transaction& db, layout::BucketId writer,
                                                    std::optional<TenantId> tenant) {
  const BucketRow own = db.at(kBuckets, writer);
  if (!tenant) return own.is_cache() ? std::vector{writer} : std::vector<layout::BucketId>();
  std::vector<layout::BucketId> buckets;
  for (const BucketRow& cache : every_cache(db)) {
    const TenantId owner = cache.bucket.tenant;
    if (own.is_cache() ? owner == own.bucket.tenant : owner == tenant || db.at(kTenants, owner).parent == tenant) {
      db.learn(kBuckets, cache);
      buckets.push_back(cache.bucket.id);
    }
  }
  return buckets;
}

quotas::Amount caches::held_by(sql::Transaction& db, const std::vector<layout::BucketId>& buckets) {
  uint64_t bytes = 0;
  uint64_t objects = 0;
  for (const layout::BucketId id : buckets) {
    const protocol::Usage usage = db.at(kBuckets, id).usage();
    bytes += usage.bytes;
    objects += usage.objects;
  }
  return quotas::more(bytes, objects);
}

caches::Shortfall caches::evict(sql::Transaction& db, const RecentUses& uses, Shortfall shortfall) {
  for (size_t seen = 0; !shortfall.is_over() && seen < kEntriesPerEviction; seen += kEntriesPerPage) {
    if (seen > 0 && db.is_full()) break;
    const auto cache = fullest(db, shortfall.buckets);
    if (!cache) {
      shortfall.buckets.clear();
      break;
    }
    const layout::BucketId id = cache->bucket.id;
    const uint64_t before = id == shortfall.spares_newest_of ? cache->cache_clock : INT64_MAX;
    auto page = db.all(kLeastRecentlyUsed, id, before, shortfall.spared_upload, kEntriesPerPage);
    if (page.empty()) std::erase(shortfall.buckets, id);
    apply_uses(db, uses, page);
    choose_victims(*cache, page, shortfall);
    for (const CacheEntryRow& entry : page) {
      if (entry.upload_id.empty()) prefetch::replacement(db, {BucketName(cache->bucket.name, id), entry.key});
    }
    db.finish_prefetching();
    for (const CacheEntryRow& entry : page) evict_row(db, entry.row);
  }
  return shortfall;
}

std::vector<std::string> caches::find_missing_entries(sql::Transaction& db, size_t most) {
  std::vector<std::string> problems;
  for (const std::string& name : db.rows(kMiscountedCaches, most))
    problems.push_back(fmt::format("the cache entries of the bucket {} do not add up to its usage", name));
  return problems;
}

bool caches::evict_row(sql::Transaction& db, layout::RowId row) {
  const auto entry = db.get(kCacheEntries, row);
  if (!entry) return false;
  BucketRow cache = db.at(kBuckets, entry->bucket);
  // Nothing else deletes what nobody asked to delete, so a wrong entry must not be followed.
  const auto current = entry->upload_id.empty() ? steps::find_current(db, entry->bucket, entry->key) : std::nullopt;
  if (!cache.is_cache() || (entry->upload_id.empty() && (!current || current->object.row != row))) {
    throw db.damage(fmt::format("the cache entry of row {} names no cached object", number(row)));
  }
  ++cache.evictions;
  db.put(kBuckets, cache);
  if (current) {
    steps::delete_current(db, cache.bucket, entry->key, wall_time());
  } else {
    steps::drop_upload(db, entry->bucket, entry->key, entry->upload_id);
  }
  return true;
}

}  // namespace crowfly::gateway
