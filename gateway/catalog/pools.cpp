// Which JBOFs make up each pool.

#include <fmt/format.h>

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/columns.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

// A snapshot of the catalog may be there. It is sealed, and repair takes it back to the default pool.
void move_device(sql::Connection& db, const DeviceRecord& device, PoolId pool) {
  for (auto row = db.scan(
           "SELECT owner, owner IN (SELECT blob FROM snapshots) FROM extents WHERE device = ? AND state = 'live'",
           device.id);
       row.next();) {
    if (!row.number<bool>(1)) {
      throw Error(Code::invalid_request, fmt::format("The JBOF {} holds objects on device {}. Drain its devices first.",
                                                     device.jbof, number(device.id)));
    }
    steps::queue_raise(db, row.id<layout::BlobId>(0), {});
  }
  db.run("UPDATE devices SET pool = ?, draining = iif(paths = '', draining, 0) WHERE id = ?", pool, device.id);
}

template <class Wanted>
std::vector<layout::DeviceId> move_devices(sql::Connection& db, PoolId pool, const Wanted& is_wanted) {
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

PoolId steps::pool_id(sql::Connection& db, const std::string& name) {
  auto row = db.query("SELECT id FROM pools WHERE name = ?", name);
  if (!row.next()) throw Error(Code::no_such_entity, "There is no pool " + name + ".");
  return row.number<PoolId>(0);
}

Future<std::vector<layout::DeviceId>> ClusterCatalog::fill_pool(protocol::PoolChange change, bool is_new) {
  return database_.write_access([change = std::move(change), is_new](sql::Connection& db) {
    if (is_new && db.change("INSERT INTO pools (name) VALUES (?) ON CONFLICT DO NOTHING", change.name) == 0) {
      throw Error(Code::entity_already_exists, "There is a pool " + change.name + " already.");
    }
    const PoolId pool = steps::pool_id(db, change.name);
    for (const std::string& jbof : change.jbofs)
      db.run("INSERT INTO pool_jbofs (jbof, pool) VALUES (?1, ?2) ON CONFLICT (jbof) DO UPDATE SET pool = ?2", jbof,
             pool);
    auto moved =
        move_devices(db, pool, [&](const DeviceRecord& one) { return std::ranges::count(change.jbofs, one.jbof) > 0; });
    steps::choose_schemes(db);
    return moved;
  });
}

Future<std::vector<layout::DeviceId>> ClusterCatalog::delete_pool(std::string name) {
  return database_.write_access([name = std::move(name)](sql::Connection& db) {
    const PoolId pool = steps::pool_id(db, name);
    if (auto row = db.query("SELECT name FROM tenants WHERE pool = ?", pool); row.next()) {
      throw Error(Code::delete_conflict, fmt::format("The tenant {} is in the pool {}.", row.view(0), name));
    }
    db.run("DELETE FROM pool_jbofs WHERE pool = ?", pool);
    db.run("DELETE FROM pools WHERE id = ?", pool);
    auto moved = move_devices(db, kDefaultPool, [pool](const DeviceRecord& one) { return one.pool == pool; });
    steps::choose_schemes(db);
    return moved;
  });
}

Future<std::vector<protocol::PoolStatus>> ClusterCatalog::list_pools() {
  return database_.read([](sql::Connection& db) {
    const std::vector<DeviceRecord> devices = steps::devices(db);
    std::vector<protocol::PoolStatus> all;
    for (auto row = db.query("SELECT id, name, scheme FROM pools ORDER BY id"); row.next();) {
      const layout::Scheme scheme = decode_scheme(row.view(2));
      const layout::Pool pool = pool_of(devices, row.number<PoolId>(0));
      const uint64_t usable = pool.widest(scheme) == 0 ? 0 : pool.usable_bytes(scheme);
      all.push_back({row.string(1),
                     {},
                     pool.ring().size(),
                     scheme.name(),
                     usable - (scheme.parity > 0 ? usable / kHeadroomsPerDevice : 0)});
      auto jbof = db.query(
          "SELECT jbof FROM devices WHERE pool = ?1 UNION SELECT jbof FROM pool_jbofs WHERE pool = ?1 ORDER BY 1",
          row.number(0));
      while (jbof.next()) all.back().jbofs.push_back(jbof.string(0));
    }
    return all;
  });
}

}  // namespace crowfly::gateway
