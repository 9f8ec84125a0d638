#include "gateway/catalog/quotas.h"

#include <fmt/format.h>

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/columns.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

constexpr const char* kCountStored = "UPDATE buckets SET bytes = bytes + ?, objects = objects + ? WHERE id = ?";
constexpr const char* kCountPending =
    "UPDATE buckets SET pending_bytes = pending_bytes + ?, pending_objects = pending_objects + ? WHERE id = ?";
constexpr const char* kCountForTenant = "UPDATE tenants SET bytes = bytes + ?, objects = objects + ? WHERE id = ?";

// Grants are whole chunks, which would leave a tiny quota room for few writers.
constexpr uint64_t kLeastReservableBytes = 8 << 20;

// Whose usage a bucket counts in, and whether any has a quota.
struct Payers {
  std::vector<uint64_t> tenants;
  bool are_limited = false;
};

Payers payers_of(sql::Connection& db, layout::BucketId bucket) {
  return db.memo().recall(std::to_string(number(bucket)), [&] {
    Payers payers;
    auto row = db.query(
        "SELECT t.id, t.parent, b.quota_bytes, b.quota_objects, t.quota_bytes, t.quota_objects, p.quota_bytes, "
        "p.quota_objects "
        "FROM buckets b JOIN tenants t ON t.id = b.tenant LEFT JOIN tenants p ON p.id = t.parent WHERE b.id = ?",
        bucket);
    if (!row.next()) return payers;
    for (int column = 0; column < 2 && !row.is_null(column); ++column) payers.tenants.push_back(row.number(column));
    for (int column = 2; column < 8 && !row.is_null(column); ++column)
      payers.are_limited |= row.number(column) != protocol::kUnlimited;
    return payers;
  });
}

void count_for_tenants(sql::Connection& db, layout::BucketId bucket, quotas::Amount amount) {
  for (const uint64_t tenant : payers_of(db, bucket).tenants) {
    db.memo().add(kCountForTenant, tenant, amount.bytes, amount.objects);
  }
}

// The least that the live reservations of a tenant and its subtenants, or else of a bucket, could store. It goes by
// their blocks, which include those of grants that were lost and asked for again.
uint64_t reserved_bytes(sql::Connection& db, layout::BucketId bucket, std::optional<uint64_t> tenant) {
  auto row = db.query(
      "SELECT r.scheme, sum(e.blocks) FROM reservations r CROSS JOIN buckets b ON b.id = r.bucket "
      "CROSS JOIN tenants t ON t.id = b.tenant CROSS JOIN extents e INDEXED BY reserved_extents "
      "ON e.state = 'reserved' AND e.owner = r.id "
      "WHERE r.quarantined = 0 AND r.ended_at IS NULL AND (b.id = ?1 OR (?2 = 1 AND (t.id = ?3 OR t.parent = ?3))) "
      "GROUP BY r.scheme",
      bucket, tenant.has_value(), tenant.value_or(0));
  uint64_t bytes = 0;
  while (row.next()) bytes += row.number(1) * layout::kBlockBytes / (1 + decode_scheme(row.view(0)).parity);
  return bytes;
}

protocol::Usage usage_at(const sql::Query& row, int column) {
  return {row.number(column), row.number(column + 1), row.number(column + 2), row.number(column + 3)};
}

protocol::BucketUsage bucket_usage_at(const sql::Query& row) {
  return {row.string(0), row.string(1), row.string(2), usage_at(row, 3)};
}

void require_within(const std::string& name, const char* unit, uint64_t used, int64_t more, uint64_t quota) {
  if (more <= 0 || used + more <= quota) return;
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

void quotas::rehearse(sql::Connection& db, layout::BucketId bucket) { payers_of(db, bucket); }

void quotas::count_stored(sql::Connection& db, layout::BucketId bucket, Amount amount) {
  db.memo().add(kCountStored, number(bucket), amount.bytes, amount.objects);
  count_for_tenants(db, bucket, amount);
}

void quotas::count_pending(sql::Connection& db, layout::BucketId bucket, Amount amount) {
  if (amount.bytes == 0 && amount.objects == 0) return;
  db.memo().add(kCountPending, number(bucket), amount.bytes, amount.objects);
  count_for_tenants(db, bucket, amount);
}

void quotas::discharge(sql::Connection& db, const ReservationId& reservation) {
  if (auto row = db.query("SELECT bucket, charged_bytes, charged_objects FROM reservations WHERE id = ?", reservation);
      row.next()) {
    count_pending(db, row.number<layout::BucketId>(0), less(row.number(1), row.number(2)));
  }
  db.run("UPDATE reservations SET charged_bytes = 0, charged_objects = 0 WHERE id = ?", reservation);
}

quotas::Amount quotas::growth(sql::Connection& db, const Bucket& bucket, const Destination& destination,
                              uint64_t bytes) {
  Amount amount = more(bytes);
  if (!destination.upload_id.empty()) {
    const auto replaced = steps::find_part(db, destination.upload_id, destination.part_number);
    if (replaced) amount.bytes += less(replaced->summary.size).bytes;
    return amount;
  }
  if (bucket.versioning == Versioning::enabled) return more(bytes, 1);
  const auto replaced = bucket.versioning == Versioning::never
                            ? steps::find_current(db, bucket.id, destination.key)
                            : steps::find_version(db, bucket.id, destination.key, kNullVersion);
  if (!replaced || replaced->is_marker()) return more(bytes, 1);
  return {amount.bytes + less(replaced->object.summary.size).bytes};
}

quotas::Guard::Guard(sql::Connection& db, layout::BucketId bucket)
    : db_(db), bucket_(bucket), before_(limited_levels()) {}

std::vector<quotas::Guard::Level> quotas::Guard::limited_levels() const {
  constexpr int kColumnsEach = 5;
  const Payers payers = payers_of(db_, bucket_);
  if (!payers.are_limited) return {};
  for (const char* count : {kCountStored, kCountPending, kCountForTenant}) db_.memo().settle(count);
  auto row = db_.query(
      "SELECT b.name, b.bytes + b.pending_bytes, b.objects + b.pending_objects, b.quota_bytes, b.quota_objects, "
      "t.name, t.bytes, t.objects, t.quota_bytes, t.quota_objects, p.name, p.bytes, p.objects, p.quota_bytes, "
      "p.quota_objects FROM buckets b JOIN tenants t ON t.id = b.tenant LEFT JOIN tenants p ON p.id = t.parent WHERE "
      "b.id = ?",
      bucket_);
  std::vector<Level> levels;
  if (!row.next()) return levels;
  for (int column = 0; column < 3 * kColumnsEach && !row.is_null(column); column += kColumnsEach) {
    const protocol::Usage usage = usage_at(row, column + 1);
    if (std::min(usage.quota_bytes, usage.quota_objects) == protocol::kUnlimited) continue;
    std::optional<uint64_t> tenant;
    if (column > 0) tenant = payers.tenants.at(column / kColumnsEach - 1);
    levels.push_back({(tenant ? "tenant " : "bucket ") + row.string(column), usage, tenant});
  }
  return levels;
}

void quotas::Guard::check() const {
  if (before_.empty()) return;
  const protocol::Usage& was = before_.front().usage;
  const protocol::Usage is = limited_levels().front().usage;
  foresee(more(is.bytes - was.bytes, is.objects - was.objects));
}

void quotas::Guard::foresee(Amount amount) const {
  for (const Level& level : before_) require_within(level.name, level.usage, amount);
}

void quotas::Guard::check_reserving(uint64_t bytes, uint64_t times) const {
  for (const auto& [name, usage, tenant] : before_) {
    if (usage.quota_bytes == protocol::kUnlimited) continue;
    const uint64_t held = reserved_bytes(db_, bucket_, tenant);
    // Whoever is over a lowered quota may still replace what it has.
    const uint64_t allowed = std::max({usage.quota_bytes, usage.bytes, kLeastReservableBytes});
    if (layout::divide_up(held + bytes, times) <= allowed) continue;
    throw Error(Code::quota_exceeded,
                fmt::format("The {} has a quota of {} bytes, and direct writes under way hold {}, so there is no room "
                            "for {} more until some of them end.",
                            name, usage.quota_bytes, held, bytes));
  }
}

std::vector<std::string> quotas::find_miscounts(sql::Connection& db, size_t most) {
  std::vector<std::string> problems;
  auto row = db.query(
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
      " GROUP BY tenant HAVING sum(bytes) != 0 OR sum(objects) != 0) AS wrong JOIN tenants ON id = tenant LIMIT ?",
      most);
  while (row.next()) {
    problems.push_back(fmt::format("the usage of the {} is off by {} bytes and {} objects", row.view(0),
                                   -row.number<int64_t>(1), -row.number<int64_t>(2)));
  }
  return problems;
}

Future<protocol::BucketUsage> AccessCatalog::set_quota(BucketName bucket, protocol::QuotaChange change) {
  return database_.write_access([name = std::move(bucket), change = std::move(change)](sql::Connection& db) {
    const layout::BucketId id = steps::bucket_id(db, name);
    if (change.quota_bytes) db.run("UPDATE buckets SET quota_bytes = ? WHERE id = ?", *change.quota_bytes, id);
    if (change.quota_objects) db.run("UPDATE buckets SET quota_objects = ? WHERE id = ?", *change.quota_objects, id);
    auto row = db.query(
        "SELECT b.name, t.name, p.name, b.bytes + pending_bytes, b.objects + pending_objects, b.quota_bytes, "
        "b.quota_objects FROM buckets b JOIN tenants t ON t.id = tenant JOIN pools p ON p.id = b.pool WHERE b.id = ?",
        id);
    row.next();
    return bucket_usage_at(row);
  });
}

Future<std::vector<protocol::BucketUsage>> AccessCatalog::list_usage(TenantRange range, std::string after,
                                                                     size_t limit) {
  return database_.read([range = std::move(range), after = std::move(after), limit](sql::Connection& db) {
    const TenantId tenant = range.name.empty() ? kRootTenant : steps::find_tenant(db, range.name).id;
    std::vector<protocol::BucketUsage> all;
    auto row = db.query(
        "SELECT b.name, t.name, p.name, b.bytes + pending_bytes, b.objects + pending_objects, b.quota_bytes, "
        "b.quota_objects FROM buckets b CROSS JOIN tenants t ON t.id = tenant JOIN pools p ON p.id = b.pool "
        "WHERE b.name > ?1 AND (?2 = 1 OR t.id = ?3 OR (?4 = 1 AND parent = ?3)) ORDER BY b.name LIMIT ?5",
        after, range.name.empty(), tenant, range.with_subtenants, limit);
    while (row.next()) all.push_back(bucket_usage_at(row));
    return all;
  });
}

}  // namespace crowfly::gateway
