#include "gateway/catalog/catalog.h"
#include "gateway/catalog/columns.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/quotas.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

constexpr uint64_t kMaxBucketsOfATenant = 10'000;

Error no_such_bucket(const std::string& name) {
  return {Code::no_such_bucket, "The specified bucket does not exist", {{"BucketName", name}}};
}

Bucket bucket_at(const sql::Query& row) {
  return {row.number<layout::BucketId>(0),
          row.string(1),
          time_at(row, 2),
          row.number<Versioning>(3),
          row.number<bool>(4),
          decode_default_retention(row.view(5)),
          row.number<bool>(6),
          row.string(7),
          decode_scheme(row.view(8)),
          row.number<TenantId>(9),
          row.number<PoolId>(10)};
}

}  // namespace

std::optional<Bucket> steps::bucket_named(sql::Connection& db, const std::string& name) {
  return db.memo().recall(name, [&] {
    auto row = db.query(
        "SELECT id, name, created_at, versioning, object_lock, default_retention, has_lifecycle, region, scheme, "
        "tenant, "
        "pool FROM buckets WHERE name = ?",
        name);
    return row.next() ? std::optional(bucket_at(row)) : std::nullopt;
  });
}

Bucket steps::find_bucket(sql::Connection& db, const BucketName& name) {
  std::optional<Bucket> bucket = bucket_named(db, name);
  if (!bucket || !name.admits(bucket->id)) throw no_such_bucket(name);
  return std::move(*bucket);
}

layout::BucketId steps::bucket_id(sql::Connection& db, const BucketName& name) { return find_bucket(db, name).id; }

Future<bool> ObjectCatalog::create_bucket(NewBucket bucket) {
  return database_.write([bucket = std::move(bucket)](sql::Connection& db) {
    const auto& [name, region, has_lock, settings, tenant] = bucket;
    if (auto row = db.query("SELECT tenant FROM buckets WHERE name = ?", name); row.next()) {
      if (row.number<TenantId>(0) == tenant) return false;
      throw Error(Code::bucket_already_exists, "Another tenant has a bucket of that name; choose another.",
                  {{"BucketName", name}});
    }
    if (tenant != kRootTenant &&
        db.number("SELECT count(*) FROM buckets WHERE tenant = ?", tenant) >= kMaxBucketsOfATenant) {
      throw Error(Code::too_many_buckets, "A tenant has at most 10,000 buckets.");
    }
    if (db.change("INSERT INTO buckets (name, created_at, region, versioning, object_lock, tenant, pool, scheme) "
                  "SELECT ?, ?, ?, ?, ?, t.id, pool, scheme FROM tenants t JOIN pools p ON p.id = pool WHERE t.id = ?",
                  name, wall_time(), region, has_lock ? Versioning::enabled : Versioning::never, has_lock,
                  tenant) == 0) {
      throw Error(Code::access_denied, "Access Denied: the key's tenant has been deleted.");
    }
    for (const auto& [setting, value] : settings) steps::put_setting(db, steps::bucket_id(db, name), setting, value);
    return true;
  });
}

Future<Bucket> ObjectCatalog::find_bucket(BucketName name) {
  return database_.look_up([name = std::move(name)](sql::Connection& db) { return steps::find_bucket(db, name); });
}

Future<std::vector<Bucket>> ObjectCatalog::list_buckets(std::optional<TenantId> tenant, std::string prefix,
                                                        std::string after, size_t limit,
                                                        std::function<bool(const Bucket&)> is_wanted) {
  return database_.read([tenant, prefix = std::move(prefix), after = std::move(after), limit,
                         is_wanted = std::move(is_wanted)](sql::Connection& db) {
    std::vector<Bucket> buckets;
    auto row = tenant ? db.scan(
                            "SELECT id, name, created_at, versioning, object_lock, default_retention, has_lifecycle, "
                            "region, scheme, tenant, pool "
                            "FROM buckets WHERE tenant = ? AND name >= ? AND name > ? ORDER BY name",
                            *tenant, prefix, after)
                      : db.scan(
                            "SELECT id, name, created_at, versioning, object_lock, default_retention, has_lifecycle, "
                            "region, scheme, tenant, pool "
                            "FROM buckets WHERE name >= ? AND name > ? ORDER BY name",
                            prefix, after);
    while (buckets.size() < limit && row.next() && row.view(1).starts_with(prefix)) {
      if (Bucket bucket = bucket_at(row); is_wanted(bucket)) buckets.push_back(std::move(bucket));
    }
    return buckets;
  });
}

Future<> ObjectCatalog::delete_bucket(BucketName name) {
  return database_.write_access([name = std::move(name)](sql::Connection& db) {
    const layout::BucketId bucket = steps::bucket_id(db, name);
    if (db.number("SELECT 1 FROM objects WHERE bucket = ? LIMIT 1", bucket) != 0) {
      throw Error(Code::bucket_not_empty, "The bucket you tried to delete is not empty", {{"BucketName", name}});
    }
    if (db.number("SELECT 1 FROM history WHERE bucket = ? LIMIT 1", bucket) != 0) {
      throw Error(Code::bucket_not_empty,
                  "The bucket you tried to delete is not empty. You must delete all versions in the bucket.",
                  {{"BucketName", name}});
    }
    Fields uploads;
    for (auto row = db.query("SELECT key, id FROM uploads WHERE bucket = ?", bucket); row.next();) {
      uploads.emplace_back(row.view(0), row.view(1));
    }
    for (const auto& [key, id] : uploads) steps::drop_upload(db, bucket, key, id);
    // What is left is its reservations', which can no longer be committed.
    quotas::count_pending(db, bucket,
                          quotas::less(db.number("SELECT pending_bytes FROM buckets WHERE id = ?", bucket),
                                       db.number("SELECT pending_objects FROM buckets WHERE id = ?", bucket)));
    db.run("DELETE FROM bucket_settings WHERE bucket = ?", bucket);
    db.run("DELETE FROM buckets WHERE id = ?", bucket);
  });
}

}  // namespace crowfly::gateway
