// Which JBOFs make up each pool.

#include <fmt/format.h>

#include "gateway/catalog/cluster/cluster_catalog.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

const sql::Scan<std::pair<layout::BlobId, bool>(layout::DeviceId)> kLiveBlobsOn{
    {kExtents, kSnapshots},
    "SELECT owner, owner IN (SELECT blob FROM snapshots) FROM extents WHERE device = $1 AND state = 'live'"};
const sql::Select<std::string(PoolId)> kTenantInPool{{kTenants}, "SELECT name FROM tenants WHERE pool = $1 LIMIT 1"};

// A snapshot of the catalog may be there. It is sealed, and repair takes it back to the default pool.
void move_device(sql::Transaction& db, const DeviceRecord& device, PoolId pool) {
  for (const auto& [blob, is_snapshot] : db.rows(kLiveBlobsOn, device.id)) {
    if (!is_snapshot) {
      throw Error(Code::invalid_request, fmt::format("The JBOF {} holds objects on device {}. Drain its devices first.",
                                                     device.jbof, number(device.id)));
    }
    steps::queue_raise(db, blob, {});
  }
  db.update(kDevices, device.id, [pool](DeviceRow& row) {
    row.device.pool = pool;
    row.device.is_draining &= row.device.paths.empty();
  });
}

std::optional<PoolId> pool_named(sql::Transaction& db, const std::string& name) {
  const std::vector<PoolRow> pools = db.every(kPools);
  const auto found = std::ranges::find(pools, name, &PoolRow::name);
  return found == pools.end() ? std::nullopt : std::optional(found->id);
}

template <class Wanted>
std::vector<layout::DeviceId> move_devices(sql::Transaction& db, PoolId pool, const Wanted& is_wanted) {
  std::vector<layout::DeviceId> moved;
  std::set<PoolId> left;
  for (const DeviceRecord& device : steps::devices(db)) {
    if (device.pool == pool || !is_wanted(device)) continue;
    move_device(db, device, pool);
    moved.push_back(device.id);
    left.insert(device.pool);
  }
  for (const PoolId one : left) steps::require_each_buckets_redundancy(db, one);
  return moved;
}

}  // namespace

PoolId steps::pool_id(sql::Transaction& db, const std::string& name) {
  if (const auto pool = pool_named(db, name)) return *pool;
  throw Error(Code::no_such_entity, "There is no pool " + name + ".");
}

Future<std::vector<layout::DeviceId>> ClusterCatalog::fill_pool(protocol::PoolChange change, bool is_new) {
  return steps::write_access(database_, [change = std::move(change), is_new](sql::Transaction& db) {
    if (is_new) {
      if (pool_named(db, change.name))
        throw Error(Code::entity_already_exists, "There is a pool " + change.name + " already.");
      const PoolId id{db.update(kCluster, [](ClusterRow& cluster) { ++cluster.last_pool; }).last_pool};
      db.insert(kPools, {id, change.name});
    }
    const PoolId pool = steps::pool_id(db, change.name);
    for (const std::string& jbof : change.jbofs) db.put(kPoolJbofs, {jbof, pool});
    auto moved =
        move_devices(db, pool, [&](const DeviceRecord& one) { return std::ranges::count(change.jbofs, one.jbof) > 0; });
    steps::choose_schemes(db);
    return moved;
  });
}

Future<std::vector<layout::DeviceId>> ClusterCatalog::delete_pool(std::string name) {
  return steps::write_access(database_, [name = std::move(name)](sql::Transaction& db) {
    const PoolId pool = steps::pool_id(db, name);
    if (const auto tenant = db.first(kTenantInPool, pool)) {
      throw Error(Code::delete_conflict, fmt::format("The tenant {} is in the pool {}.", *tenant, name));
    }
    for (const auto& [jbof, its_pool] : db.every(kPoolJbofs)) {
      if (its_pool == pool) db.erase(kPoolJbofs, jbof);
    }
    db.erase(kPools, pool);
    auto moved = move_devices(db, kDefaultPool, [pool](const DeviceRecord& one) { return one.pool == pool; });
    steps::choose_schemes(db);
    return moved;
  });
}

Future<std::vector<protocol::PoolStatus>> ClusterCatalog::list_pools() {
  return database_.read([](sql::Transaction& db) {
    const std::vector<DeviceRecord> devices = steps::devices(db);
    std::vector<protocol::PoolStatus> all;
    std::map<PoolId, std::set<std::string>> jbofs;
    for (const DeviceRecord& device : devices) jbofs[device.pool].insert(device.jbof);
    for (const auto& [jbof, pool] : db.every(kPoolJbofs)) jbofs[pool].insert(jbof);
    for (const auto& [id, name, scheme] : db.every(kPools)) {
      const layout::Pool pool = pool_of(devices, id);
      all.push_back({name, std::vector(jbofs[id].begin(), jbofs[id].end()), pool.ring().size(), scheme.name(),
                     steps::usable_bytes(pool, scheme, scheme)});
    }
    return all;
  });
}

}  // namespace crowfly::gateway
