#include <fmt/format.h>

#include "gateway/catalog/access/access_catalog.h"
#include "gateway/catalog/steps.h"
#include "protocol/priority.h"

namespace crowfly::gateway {
namespace {

constexpr uint64_t kMaxSubtenants = 10'000;

const sql::Select<TenantRow(std::string)> kTenantNamed{{kTenants}, kTenants.select() + " WHERE name = $1"};
const sql::Select<TenantRow(TenantId)> kSubtenants{{kTenants}, kTenants.select() + " WHERE parent = $1"};
const sql::Select<uint64_t(TenantId)> kCountSubtenants{{kTenants}, "SELECT count(*) FROM tenants WHERE parent = $1"};
const sql::Select<uint32_t(TenantId)> kHighestPriority{{kTenants},
                                                       "SELECT max(priority) FROM tenants WHERE parent = $1"};
const sql::Select<TenantRow(std::string, size_t)> kTenantsAfter{
    {kTenants}, kTenants.select() + " WHERE name > $1 ORDER BY name LIMIT $2"};
const sql::Select<TenantRow(TenantId, bool, std::string, size_t)> kFamilyAfter{
    {kTenants},
    kTenants.select() + " WHERE (id = $1 OR (parent = $1 AND $2 = 1)) AND name > $3 ORDER BY name LIMIT $4"};
const sql::Select<std::string(TenantId, PoolId)> kFamilysBucketInPool{
    {kTenants, kBuckets},
    "SELECT b.name FROM tenants t JOIN buckets b ON b.tenant = t.id WHERE (t.id = $1 OR parent = $1) AND t.pool = $2 "
    "LIMIT 1"};
const sql::Select<std::pair<std::string, std::string>(TenantId)> kDependant{
    {kBuckets, kTenants},
    "SELECT 'bucket', name FROM buckets WHERE tenant = $1 UNION ALL SELECT 'subtenant', name FROM tenants WHERE parent "
    "= $1"};
const sql::Select<std::string(TenantId)> kKeysOfTenant{{kAccessKeys}, "SELECT id FROM access_keys WHERE tenant = $1"};
const sql::Scan<std::pair<std::string_view, sql::Bytes>(std::string_view)> kSettingOfEachBucket{
    {kBucketSettings, kBuckets},
    "SELECT b.name, value FROM bucket_settings s JOIN buckets b ON b.id = bucket WHERE s.name = $1"};

Error no_such_tenant(const std::string& name) { return {Code::no_such_entity, "There is no tenant " + name + "."}; }

TenantRecord record_of(sql::Transaction& db, const TenantRow& row) {
  return {row.id, row.name, row.parent, row.pool, db.at(kPools, row.pool).name, row.priority, row.usage};
}

TenantRecord tenant_with(sql::Transaction& db, TenantId id) {
  db.prefetch_rows(kPools, kDefaultPool);
  const auto row = db.get(kTenants, id);
  if (!row) throw no_such_tenant("of that number");
  return record_of(db, *row);
}

// Its subtenants that were in its pool go with it.
void move_to_pool(sql::Transaction& db, const TenantRecord& tenant, PoolId pool) {
  if (pool == tenant.pool) return;
  if (tenant.id == kRootTenant) throw Error(Code::invalid_request, "The tenant root stays in the default pool.");
  if (const auto bucket = db.first(kFamilysBucketInPool, tenant.id, tenant.pool)) {
    throw Error(Code::invalid_request,
                fmt::format("The tenant {} has the bucket {}, and buckets do not change pools.", tenant.name, *bucket));
  }
  const auto move = [pool](TenantRow& row) { row.pool = pool; };
  for (const TenantRow& subtenant : db.all(kSubtenants, tenant.id)) {
    db.learn(kTenants, subtenant);
    if (subtenant.pool == tenant.pool) db.update(kTenants, subtenant.id, move);
  }
  db.update(kTenants, tenant.id, move);
}

TenantRecord apply(sql::Transaction& db, const protocol::TenantChange& change) {
  const TenantRecord tenant = steps::find_tenant(db, change.name);
  db.update(kTenants, tenant.id, [&](TenantRow& row) {
    row.usage.quota_bytes = change.quota_bytes.value_or(row.usage.quota_bytes);
    row.usage.quota_objects = change.quota_objects.value_or(row.usage.quota_objects);
    row.priority = change.priority.value_or(row.priority);
  });
  if (change.pool) move_to_pool(db, tenant, steps::pool_id(db, *change.pool));
  return tenant_with(db, tenant.id);
}

void add_tenant(sql::Transaction& db, const std::string& name) {
  TenantRow row{.name = name, .priority = protocol::kMediumPriority};
  if (const size_t slash = name.rfind('/'); slash != name.npos) {
    const TenantRecord parent = steps::find_tenant(db, name.substr(0, slash));
    if (parent.parent || parent.id == kRootTenant) {
      throw Error(Code::invalid_request, "Neither a subtenant nor the tenant root can have subtenants.");
    }
    if (db.value(kCountSubtenants, parent.id) >= kMaxSubtenants) {
      throw Error(Code::invalid_request, "A tenant has at most 10,000 subtenants.");
    }
    row.parent = parent.id;
    row.pool = parent.pool;
  }
  row.id = TenantId{db.update(kCluster, [](ClusterRow& cluster) { ++cluster.last_tenant; }).last_tenant};
  db.insert(kTenants, row);
}

// Every read brings back the access version.
struct ReadNothing {
  void prefetch(sql::Transaction& /*db*/) const {}
  void operator()(sql::Transaction& /*db*/) const {}
};

}  // namespace

TenantRecord steps::find_tenant(sql::Transaction& db, const std::string& name) {
  const auto row = db.first(kTenantNamed, name);
  if (!row) throw no_such_tenant(name);
  return record_of(db, *row);
}

Lineage steps::lineage_of(sql::Transaction& db, TenantId tenant) {
  Lineage lineage{tenant_with(db, tenant)};
  if (const auto parent = lineage.tenant.parent) {
    lineage.parent = tenant_with(db, *parent);
    lineage.highest_sibling_priority = db.value(kHighestPriority, *parent);
  }
  return lineage;
}

std::optional<uint64_t> AccessCatalog::version() const { return database_.access_version(); }

Future<> AccessCatalog::refresh() { return database_.tracker() == nullptr ? ready() : database_.read(ReadNothing()); }

Future<Lineage> AccessCatalog::find_lineage(TenantId tenant) {
  return database_.look_up([tenant](sql::Transaction& db) { return steps::lineage_of(db, tenant); });
}

Future<TenantRecord> AccessCatalog::create_tenant(protocol::TenantChange tenant,
                                                  std::function<void(std::string_view, std::string_view)> check) {
  return steps::write_access(database_, [tenant = std::move(tenant), check = std::move(check)](sql::Transaction& db) {
    const std::string& name = tenant.name;
    if (db.first(kTenantNamed, name))
      throw Error(Code::entity_already_exists, "There is a tenant " + name + " already.");
    for (const auto& [bucket, policy] : db.rows(kSettingOfEachBucket, kPolicySetting)) check(bucket, policy);
    add_tenant(db, name);
    return apply(db, tenant);
  });
}

Future<TenantRecord> AccessCatalog::change_tenant(protocol::TenantChange change) {
  return steps::write_access(database_,
                             [change = std::move(change)](sql::Transaction& db) { return apply(db, change); });
}

Future<std::vector<std::string>> AccessCatalog::delete_tenant(std::string name) {
  return steps::write_access(database_, [name = std::move(name)](sql::Transaction& db) {
    const TenantId id = steps::find_tenant(db, name).id;
    if (id == kRootTenant) throw Error(Code::invalid_request, "The tenant root cannot be deleted.");
    if (const auto dependant = db.first(kDependant, id)) {
      throw Error(Code::delete_conflict, fmt::format("The tenant {} has the {} {}; delete that first.", name,
                                                     dependant->first, dependant->second));
    }
    std::vector<std::string> keys = db.all(kKeysOfTenant, id);
    for (const std::string& key : keys) db.prefetch_rows(kAccessKeys, key);
    for (const std::string& key : keys) db.erase(kAccessKeys, key);
    db.erase(kTenants, id);
    return keys;
  });
}

Future<std::vector<TenantRecord>> AccessCatalog::list_tenants(TenantRange range, std::string after, size_t limit) {
  return database_.read([range = std::move(range), after = std::move(after), limit](sql::Transaction& db) {
    std::vector<TenantRecord> all;
    for (const TenantRow& row : range.name.empty() ? db.all(kTenantsAfter, after, limit)
                                                   : db.all(kFamilyAfter, steps::find_tenant(db, range.name).id,
                                                            range.with_subtenants, after, limit)) {
      all.push_back(record_of(db, row));
    }
    return all;
  });
}

}  // namespace crowfly::gateway
