#include <fmt/format.h>

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

constexpr uint64_t kMaxSubtenants = 10'000;

Error no_such_tenant(const std::string& name) { return {Code::no_such_entity, "There is no tenant " + name + "."}; }

TenantRecord tenant_with(sql::Connection& db, TenantId id) {
  auto row = db.query(
      "SELECT t.name, parent, pool, p.name, priority, bytes, objects, quota_bytes, quota_objects "
      "FROM tenants t JOIN pools p ON p.id = pool WHERE t.id = ?",
      id);
  if (!row.next()) throw no_such_tenant("of that number");
  return {id,
          row.string(0),
          row.is_null(1) ? std::nullopt : std::optional(row.number<TenantId>(1)),
          row.number<PoolId>(2),
          row.string(3),
          row.number<uint32_t>(4),
          protocol::Usage{row.number(5), row.number(6), row.number(7), row.number(8)}};
}

// Its subtenants that were in its pool go with it.
void move_to_pool(sql::Connection& db, const TenantRecord& tenant, PoolId pool) {
  if (pool == tenant.pool) return;
  if (tenant.id == kRootTenant) throw Error(Code::invalid_request, "The tenant root stays in the default pool.");
  auto row = db.query(
      "SELECT b.name FROM tenants t JOIN buckets b ON b.tenant = t.id WHERE (t.id = ?1 OR parent = ?1) AND t.pool = ?2",
      tenant.id, tenant.pool);
  if (row.next()) {
    throw Error(Code::invalid_request, fmt::format("The tenant {} has the bucket {}, and buckets do not change pools.",
                                                   tenant.name, row.view(0)));
  }
  db.run("UPDATE tenants SET pool = ?3 WHERE (id = ?1 OR parent = ?1) AND pool = ?2", tenant.id, tenant.pool, pool);
}

TenantRecord apply(sql::Connection& db, const protocol::TenantChange& change) {
  const TenantRecord tenant = steps::find_tenant(db, change.name);
  db.run("UPDATE tenants SET quota_bytes = ?, quota_objects = ?, priority = ? WHERE id = ?",
         change.quota_bytes.value_or(tenant.usage.quota_bytes),
         change.quota_objects.value_or(tenant.usage.quota_objects), change.priority.value_or(tenant.priority),
         tenant.id);
  if (change.pool) move_to_pool(db, tenant, steps::pool_id(db, *change.pool));
  return tenant_with(db, tenant.id);
}

void add_subtenant(sql::Connection& db, const std::string& name, const TenantRecord& parent) {
  if (parent.parent || parent.id == kRootTenant) {
    throw Error(Code::invalid_request, "Neither a subtenant nor the tenant root can have subtenants.");
  }
  if (db.number("SELECT count(*) FROM tenants WHERE parent = ?", parent.id) >= kMaxSubtenants) {
    throw Error(Code::invalid_request, "A tenant has at most 10,000 subtenants.");
  }
  db.run("INSERT INTO tenants (name, parent, pool) VALUES (?, ?, ?)", name, parent.id, parent.pool);
}

}  // namespace

TenantRecord steps::find_tenant(sql::Connection& db, const std::string& name) {
  auto row = db.query("SELECT id FROM tenants WHERE name = ?", name);
  if (!row.next()) throw no_such_tenant(name);
  return tenant_with(db, row.number<TenantId>(0));
}

Lineage steps::lineage_of(sql::Connection& db, TenantId tenant) {
  Lineage lineage{tenant_with(db, tenant)};
  if (const auto parent = lineage.tenant.parent) {
    lineage.parent = tenant_with(db, *parent);
    lineage.highest_sibling_priority = db.number("SELECT max(priority) FROM tenants WHERE parent = ?", *parent);
  }
  return lineage;
}

std::optional<uint64_t> AccessCatalog::version() const { return database_.access_version(); }

Future<Lineage> AccessCatalog::find_lineage(TenantId tenant) {
  return database_.look_up([tenant](sql::Connection& db) { return steps::lineage_of(db, tenant); });
}

Future<TenantRecord> AccessCatalog::create_tenant(protocol::TenantChange tenant,
                                                  std::function<void(std::string_view, std::string_view)> check) {
  return database_.write_access([tenant = std::move(tenant), check = std::move(check)](sql::Connection& db) {
    const std::string& name = tenant.name;
    if (db.number("SELECT 1 FROM tenants WHERE name = ?", name) != 0) {
      throw Error(Code::entity_already_exists, "There is a tenant " + name + " already.");
    }
    for (auto row =
             db.scan("SELECT b.name, value FROM bucket_settings s JOIN buckets b ON b.id = bucket WHERE s.name = ?",
                     kPolicySetting);
         row.next();) {
      check(row.view(0), row.view(1));
    }
    if (const size_t slash = name.rfind('/'); slash != name.npos) {
      add_subtenant(db, name, steps::find_tenant(db, name.substr(0, slash)));
    } else {
      db.run("INSERT INTO tenants (name) VALUES (?)", name);
    }
    return apply(db, tenant);
  });
}

Future<TenantRecord> AccessCatalog::change_tenant(protocol::TenantChange change) {
  return database_.write_access([change = std::move(change)](sql::Connection& db) { return apply(db, change); });
}

Future<std::vector<std::string>> AccessCatalog::delete_tenant(std::string name) {
  return database_.write_access([name = std::move(name)](sql::Connection& db) {
    const TenantId id = steps::find_tenant(db, name).id;
    if (id == kRootTenant) throw Error(Code::invalid_request, "The tenant root cannot be deleted.");
    if (auto row = db.query("SELECT 'bucket', name FROM buckets WHERE tenant = ?1 UNION ALL "
                            "SELECT 'subtenant', name FROM tenants WHERE parent = ?1",
                            id);
        row.next()) {
      throw Error(Code::delete_conflict,
                  fmt::format("The tenant {} has the {} {}; delete that first.", name, row.view(0), row.view(1)));
    }
    std::vector<std::string> keys;
    for (auto row = db.query("SELECT id FROM access_keys WHERE tenant = ?", id); row.next();)
      keys.push_back(row.string(0));
    db.run("DELETE FROM access_keys WHERE tenant = ?", id);
    db.run("DELETE FROM tenants WHERE id = ?", id);
    return keys;
  });
}

Future<std::vector<TenantRecord>> AccessCatalog::list_tenants(TenantRange range, std::string after, size_t limit) {
  return database_.read([range = std::move(range), after = std::move(after), limit](sql::Connection& db) {
    std::vector<TenantRecord> all;
    auto row = range.name.empty()
                   ? db.query("SELECT id FROM tenants WHERE name > ? ORDER BY name LIMIT ?", after, limit)
                   : db.query(
                         "SELECT id FROM tenants WHERE (id = ?1 OR (parent = ?1 AND ?2 = 1)) AND name > ?3 ORDER BY "
                         "name LIMIT ?4",
                         steps::find_tenant(db, range.name).id, range.with_subtenants, after, limit);
    while (row.next()) all.push_back(tenant_with(db, row.number<TenantId>(0)));
    return all;
  });
}

}  // namespace crowfly::gateway
