#include "gateway/catalog/access/quotas.h"
#include "gateway/catalog/objects/object_catalog.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

constexpr uint64_t kMaxBucketsOfATenant = 10'000;

const sql::Select<BucketRow(std::string)> kBucketNamed{{kBuckets}, kBuckets.select() + " WHERE name = $1"};
const sql::Select<uint64_t(TenantId)> kCountBuckets{{kBuckets}, "SELECT count(*) FROM buckets WHERE tenant = $1"};
const sql::Scan<BucketRow(std::string, std::string)> kBucketsFrom{
    {kBuckets}, kBuckets.select() + " WHERE name >= $1 AND name > $2 ORDER BY name"};
const sql::Scan<BucketRow(TenantId, std::string, std::string)> kTenantsBucketsFrom{
    {kBuckets}, kBuckets.select() + " WHERE tenant = $1 AND name >= $2 AND name > $3 ORDER BY name"};
const sql::Select<bool(layout::BucketId)> kHasObjects{{kObjects}, "SELECT 1 FROM objects WHERE bucket = $1 LIMIT 1"};
const sql::Select<bool(layout::BucketId)> kHasHistory{{kHistory}, "SELECT 1 FROM history WHERE bucket = $1 LIMIT 1"};

// False if its unfinished uploads filled the transaction first.
bool try_to_delete(const BucketName& name, sql::Transaction& db) {
  const layout::BucketId bucket = steps::bucket_id(db, name);
  if (db.value(kHasObjects, bucket)) {
    throw Error(Code::bucket_not_empty, "The bucket you tried to delete is not empty", {{"BucketName", name}});
  }
  if (db.value(kHasHistory, bucket)) {
    throw Error(Code::bucket_not_empty,
                "The bucket you tried to delete is not empty. You must delete all versions in the bucket.",
                {{"BucketName", name}});
  }
  for (const UploadRow& upload : db.under(kUploads, bucket)) {
    steps::drop_upload(db, bucket, upload.key, upload.id);
    if (db.is_full()) return false;
  }
  // What is left is its reservations', which can no longer be committed.
  const BucketRow row = db.at(kBuckets, bucket);
  quotas::count_pending(db, bucket, quotas::less(row.pending_bytes, row.pending_objects));
  db.erase_under(kBucketSettings, bucket);
  db.erase(kBuckets, bucket);
  return true;
}

Task<> delete_in_steps(Database& database, BucketName name) {
  for (bool is_gone = false; !is_gone;) {
    auto step = steps::write_access(database, std::bind_front(try_to_delete, name));
    is_gone = co_await step;
  }
}

}  // namespace

BucketRow steps::bucket_row(sql::Transaction& db, const BucketName& name) {
  auto row = name.id == layout::BucketId{} ? db.first(kBucketNamed, name) : db.get(kBuckets, name.id);
  if (row && row->bucket.name == name) return *std::move(row);
  throw Error(Code::no_such_bucket, "The specified bucket does not exist", {{"BucketName", name}});
}

Future<bool> ObjectCatalog::create_bucket(NewBucket bucket) {
  return database_.write([bucket = std::move(bucket)](sql::Transaction& db) {
    const auto& [name, region, has_lock, settings, tenant] = bucket;
    if (const auto there = db.first(kBucketNamed, name)) {
      if (there->bucket.tenant == tenant) return false;
      throw Error(Code::bucket_already_exists, "Another tenant has a bucket of that name; choose another.",
                  {{"BucketName", name}});
    }
    if (tenant != kRootTenant && db.value(kCountBuckets, tenant) >= kMaxBucketsOfATenant) {
      throw Error(Code::too_many_buckets, "A tenant has at most 10,000 buckets.");
    }
    const auto owner = db.get(kTenants, tenant);
    if (!owner) throw Error(Code::access_denied, "Access Denied: the key's tenant has been deleted.");
    const layout::BucketId id{db.update(kCluster, [](ClusterRow& cluster) { ++cluster.last_bucket; }).last_bucket};
    const layout::Scheme scheme = db.at(kPools, owner->pool).scheme;
    const Bucket made{id,       name,         wall_time(), has_lock ? Versioning::enabled : Versioning::never,
                      has_lock, std::nullopt, false,       region,
                      scheme,   tenant,       owner->pool};
    db.insert(kBuckets, {made});
    steps::count_other_change(db);
    for (const auto& [setting, value] : settings) steps::put_setting(db, id, setting, value);
    return true;
  });
}

Future<Bucket> ObjectCatalog::find_bucket(BucketName name) {
  return database_.look_up([name = std::move(name)](sql::Transaction& db) { return steps::find_bucket(db, name); });
}

Future<std::vector<Bucket>> ObjectCatalog::list_buckets(std::optional<TenantId> tenant, std::string prefix,
                                                        std::string after, size_t limit,
                                                        std::function<bool(const Bucket&)> is_wanted) {
  return database_.read([tenant, prefix = std::move(prefix), after = std::move(after), limit,
                         is_wanted = std::move(is_wanted)](sql::Transaction& db) {
    std::vector<Bucket> buckets;
    for (BucketRow& row :
         tenant ? db.rows(kTenantsBucketsFrom, *tenant, prefix, after) : db.rows(kBucketsFrom, prefix, after)) {
      if (buckets.size() == limit || !row.bucket.name.starts_with(prefix)) break;
      if (is_wanted(row.bucket)) buckets.push_back(std::move(row.bucket));
    }
    return buckets;
  });
}

Future<> ObjectCatalog::delete_bucket(BucketName name) { return start(delete_in_steps(database_, std::move(name))); }

}  // namespace crowfly::gateway
