#include "gateway/catalog/access/quotas.h"

#include <fmt/format.h>

#include "gateway/catalog/access/access_catalog.h"
#include "gateway/catalog/caches/eviction.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

// Grants are whole chunks, which would leave a tiny quota room for few writers.
constexpr uint64_t kLeastReservableBytes = 8 << 20;

// Of a tenant and its subtenants, or else of a bucket. It goes by their blocks, which include those of grants that were
// lost and asked for again.
const sql::Select<std::pair<layout::Scheme, uint64_t>(layout::BucketId, std::optional<TenantId>)> kReservedBlocks{
    {kReservations, kBuckets, kTenants, kExtents},
    sql::with_hints(
        "SELECT r.scheme, sum(e.blocks) FROM reservations r {} JOIN buckets b ON b.id = r.bucket "
        "{} JOIN tenants t ON t.id = b.tenant {} JOIN extents e {} ON e.state = 'reserved' AND e.owner = r.id "
        "WHERE r.quarantined = 0 AND r.ended_at IS NULL AND (b.id = $1 OR t.id = $2 OR t.parent = $2) "
        "GROUP BY r.scheme",
        "CROSS", "CROSS", "CROSS", "INDEXED BY reserved_extents")};

// The most that reservations can hold by now, so that a batch of grants far from its quotas asks only once.
struct HeldBounds {
  mutable std::map<std::string, uint64_t> by_level;
};

const sql::Select<std::tuple<std::string, int64_t, int64_t>(size_t)> kMiscounts{
    {kUploads, kParts, kReservations, kBuckets, kTenants},
    "WITH pending AS (SELECT bucket, size AS bytes, 0 AS objects FROM uploads JOIN parts ON upload = id"
    " UNION ALL SELECT bucket, charged_bytes, charged_objects FROM reservations WHERE ended_at IS NULL"
    " UNION ALL SELECT id, -pending_bytes, -pending_objects FROM buckets), "
    "used AS (SELECT tenant, bytes + pending_bytes AS bytes, objects + pending_objects AS objects FROM buckets), "
    "owed AS (SELECT tenant, bytes, objects FROM used"
    " UNION ALL SELECT parent, used.bytes, used.objects FROM used JOIN tenants ON id = tenant"
    " UNION ALL SELECT id, -bytes, -objects FROM tenants) "
    "SELECT 'bucket ' || name, b, o FROM (SELECT bucket, sum(bytes) AS b, sum(objects) AS o FROM pending"
    " GROUP BY bucket HAVING sum(bytes) != 0 OR sum(objects) != 0) AS wrong JOIN buckets ON id = bucket UNION ALL "
    "SELECT 'tenant ' || name, b, o FROM (SELECT tenant, sum(bytes) AS b, sum(objects) AS o FROM owed"
    " GROUP BY tenant HAVING sum(bytes) != 0 OR sum(objects) != 0) AS wrong JOIN tenants ON id = tenant LIMIT $1"};

const sql::Select<protocol::BucketUsage(std::string, std::optional<TenantId>, bool, size_t)> kUsageAfter{
    {kBuckets, kTenants, kPools},
    sql::with_hints(
        "SELECT b.name, t.name, p.name, b.bytes + pending_bytes, b.objects + pending_objects, "
        "b.quota_bytes, b.quota_objects, cache_bytes, evictions FROM buckets b {} JOIN tenants t ON t.id = tenant "
        "JOIN pools p ON p.id = b.pool WHERE b.name > $1 AND "
        "($2 IS NULL OR t.id = $2 OR ($3 = 1 AND parent = $2)) ORDER BY b.name LIMIT $4",
        "CROSS")};

void count(sql::Transaction& db, layout::BucketId bucket, quotas::Amount amount, bool is_pending) {
  std::optional<TenantId> payer;
  db.update(kBuckets, bucket, [&](BucketRow& row) {
    (is_pending ? row.pending_bytes : row.stored.bytes) += amount.bytes;
    (is_pending ? row.pending_objects : row.stored.objects) += amount.objects;
    payer = row.bucket.tenant;
  });
  while (payer) {
    db.update(kTenants, *std::exchange(payer, std::nullopt), [&](TenantRow& row) {
      row.usage.bytes += amount.bytes;
      row.usage.objects += amount.objects;
      payer = row.parent;
    });
  }
}

int64_t excess_of(uint64_t used, int64_t more, uint64_t quota) {
  return more <= 0 || used + more <= quota ? 0 : static_cast<int64_t>(used + more - quota);
}

quotas::Amount excess_of(const protocol::Usage& usage, quotas::Amount amount) {
  return {excess_of(usage.bytes, amount.bytes, usage.quota_bytes),
          excess_of(usage.objects, amount.objects, usage.quota_objects)};
}

quotas::Amount difference(const protocol::Usage& was, const protocol::Usage& is) {
  return quotas::more(is.bytes - was.bytes, is.objects - was.objects);
}

void require_within(const std::string& name, const char* unit, uint64_t used, int64_t more, uint64_t quota) {
  if (excess_of(used, more, quota) == 0) return;
  throw Error(Code::quota_exceeded,
              fmt::format("The {} has a quota of {} {}, and uses {}, so there is no room for {} more. Old versions "
                          "and parts count too.",
                          name, quota, unit, used, more));
}

void require_within(const std::string& name, const protocol::Usage& usage, quotas::Amount amount) {
  require_within(name, "bytes", usage.bytes, amount.bytes, usage.quota_bytes);
  require_within(name, "objects", usage.objects, amount.objects, usage.quota_objects);
}

}  // namespace

void quotas::count_stored(sql::Transaction& db, layout::BucketId bucket, Amount amount) {
  count(db, bucket, amount, /*is_pending=*/false);
}

void quotas::count_pending(sql::Transaction& db, layout::BucketId bucket, Amount amount) {
  if (amount.bytes != 0 || amount.objects != 0) count(db, bucket, amount, /*is_pending=*/true);
}

void quotas::discharge(sql::Transaction& db, ReservationRow& reservation) {
  const Amount charged =
      less(std::exchange(reservation.charged_bytes, 0), std::exchange(reservation.charged_objects, 0));
  if (reservation.bucket) count_pending(db, *reservation.bucket, charged);
}

quotas::Amount quotas::growth(sql::Transaction& db, const Bucket& bucket, const Destination& destination,
                              uint64_t bytes) {
  Amount amount = more(bytes);
  if (!destination.upload_id.empty()) {
    const auto replaced = db.get(kParts, destination.upload_id, destination.part_number);
    if (replaced) amount.bytes += less(replaced->part.summary.size).bytes;
    return amount;
  }
  if (bucket.versioning == Versioning::enabled) return more(bytes, 1);
  const auto replaced = bucket.versioning == Versioning::never
                            ? steps::find_current(db, bucket.id, destination.key)
                            : steps::find_version(db, bucket.id, destination.key, kNullVersion);
  if (!replaced || replaced->is_marker()) return more(bytes, 1);
  return {amount.bytes + less(replaced->object.summary.size).bytes};
}

quotas::Guard::Guard(sql::Transaction& db, layout::BucketId bucket)
    : db_(db), bucket_(bucket), before_(limited_levels()) {}

std::vector<quotas::Guard::Level> quotas::Guard::limited_levels() const {
  std::vector<Level> levels;
  const auto add = [&](const char* kind, const std::string& name, const protocol::Usage& usage,
                       std::optional<TenantId> id) {
    if (std::min(usage.quota_bytes, usage.quota_objects) != protocol::kUnlimited)
      levels.push_back({kind + name, usage, id});
  };
  const BucketRow row = db_.at(kBuckets, bucket_);
  add("bucket ", row.bucket.name, row.usage(), std::nullopt);
  for (std::optional<TenantId> payer = row.bucket.tenant; payer;) {
    const TenantRow tenant = db_.at(kTenants, *payer);
    add("tenant ", tenant.name, tenant.usage, tenant.id);
    payer = tenant.parent;
  }
  return levels;
}

void quotas::Guard::check() const {
  if (before_.empty()) return;
  const std::vector<Level> now = limited_levels();
  for (size_t index = 0; index < now.size(); ++index)
    require_within(now[index].name, before_[index].usage, difference(before_[index].usage, now[index].usage));
}

std::optional<quotas::Guard::Excess> quotas::Guard::first_excess() const {
  if (before_.empty()) return std::nullopt;
  const std::vector<Level> now = limited_levels();
  for (size_t index = 0; index < now.size(); ++index) {
    const Amount excess = excess_of(before_[index].usage, difference(before_[index].usage, now[index].usage));
    if (excess.bytes > 0 || excess.objects > 0) return Excess{now[index].tenant, excess};
  }
  return std::nullopt;
}

void quotas::Guard::foresee(Amount amount) const {
  for (const Level& level : before_) {
    const Amount excess = excess_of(level.usage, amount);
    if (excess.bytes == 0 && excess.objects == 0) continue;
    const Amount cached = caches::held_by(db_, caches::giving_way_to(db_, bucket_, level.tenant));
    if (excess.bytes > cached.bytes || excess.objects > cached.objects) require_within(level.name, level.usage, amount);
  }
}

void quotas::Guard::check_reserving(uint64_t bytes, uint64_t times) const {
  const auto bounds = db_.memoize(0, [] { return HeldBounds(); });
  for (const auto& [name, usage, tenant] : before_) {
    if (usage.quota_bytes == protocol::kUnlimited) continue;
    // Whoever is over a lowered quota may still replace what it has.
    const uint64_t allowed = std::max({usage.quota_bytes, usage.bytes, kLeastReservableBytes});
    const auto fits = [&](uint64_t held) { return layout::divide_up(held + bytes, times) <= allowed; };
    const auto [bound, is_new] = bounds->by_level.try_emplace(name);
    uint64_t held = bound->second;
    if (is_new || !fits(held)) {
      held = 0;  // The least that they could store.
      for (const auto& [scheme, blocks] : db_.rows(kReservedBlocks, bucket_, tenant)) {
        held += blocks * layout::kBlockBytes / (1 + scheme.parity);
      }
    }
    bound->second = held + 2 * bytes + kLeastReservableBytes;  // Far more than any grant's padding.
    if (fits(held)) continue;
    throw Error(Code::quota_exceeded,
                fmt::format("The {} has a quota of {} bytes, and direct writes under way hold {}, so there is no room "
                            "for {} more until some of them end.",
                            name, usage.quota_bytes, held, bytes));
  }
}

protocol::BucketUsage quotas::usage_of(sql::Transaction& db, const BucketRow& row) {
  const std::string tenant = db.at(kTenants, row.bucket.tenant).name;
  const std::string pool = db.at(kPools, row.bucket.pool).name;
  return {row.bucket.name, tenant, pool, row.usage(), row.cache_bytes, row.evictions};
}

std::vector<std::string> quotas::find_miscounts(sql::Transaction& db, size_t most) {
  std::vector<std::string> problems;
  for (const auto& [name, bytes, objects] : db.rows(kMiscounts, most)) {
    problems.push_back(fmt::format("the usage of the {} is off by {} bytes and {} objects", name, -bytes, -objects));
  }
  return problems;
}

Future<protocol::BucketUsage> AccessCatalog::set_quota(BucketName bucket, protocol::QuotaChange change) {
  return steps::write_access(database_, [name = std::move(bucket), change = std::move(change)](sql::Transaction& db) {
    BucketRow row = steps::bucket_row(db, name);
    row.stored.quota_bytes = change.quota_bytes.value_or(row.stored.quota_bytes);
    row.stored.quota_objects = change.quota_objects.value_or(row.stored.quota_objects);
    db.put(kBuckets, row);
    return quotas::usage_of(db, row);
  });
}

Future<std::vector<protocol::BucketUsage>> AccessCatalog::list_usage(TenantRange range, std::string after,
                                                                     size_t limit) {
  return database_.read([range = std::move(range), after = std::move(after), limit](sql::Transaction& db) {
    const auto tenant = range.name.empty() ? std::nullopt : std::optional(steps::find_tenant(db, range.name).id);
    return db.all(kUsageAfter, after, tenant, range.with_subtenants, limit);
  });
}

}  // namespace crowfly::gateway
