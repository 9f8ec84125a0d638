#include <algorithm>
#include <boost/algorithm/string/join.hpp>
#include <boost/algorithm/string/split.hpp>

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/columns.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/extents.h"
#include "gateway/catalog/steps.h"
#include "layout/label.h"

namespace crowfly::gateway {
namespace {

std::vector<std::string> paths_in(std::string_view column) {
  std::vector<std::string> paths;
  if (!column.empty()) boost::algorithm::split(paths, column, [](char one) { return one == '\n'; });
  return paths;
}

}  // namespace

std::vector<DeviceRecord> steps::devices(sql::Connection& db) {
  std::vector<DeviceRecord> all;
  for (auto row =
           db.query("SELECT id, jbof, blocks, last_path, labelled_epoch, paths, draining, remembered, filling, pool, "
                    "unverified FROM devices ORDER BY id");
       row.next();) {
    DeviceRecord device{row.number<layout::DeviceId>(0), row.string(1), row.number(2), row.string(3), row.number(4)};
    device.paths = paths_in(row.view(5));
    device.is_draining = row.number<bool>(6);
    device.is_remembered = row.number<bool>(7);
    device.is_filling = row.number<bool>(8);
    device.pool = row.number<PoolId>(9);
    device.unverified = row.number(10);
    all.push_back(std::move(device));
  }
  return all;
}

ClusterRecord steps::cluster(sql::Connection& db) {
  auto row = db.query(
      "SELECT id, epoch, longest_lease_ms, last_row + last_ticket + last_snapshot, scheme, "
      "awaits_writers, awaits_leases FROM cluster");
  row.next();
  std::map<PoolId, layout::Scheme> pools;
  std::map<PoolId, std::string> pool_names;
  for (auto pool = db.query("SELECT id, scheme, name FROM pools"); pool.next();) {
    pools[pool.number<PoolId>(0)] = decode_scheme(pool.view(1));
    pool_names[pool.number<PoolId>(0)] = pool.string(2);
  }
  return {protocol::ClusterState{row.id<layout::ClusterId>(0), row.number(1)},
          std::chrono::milliseconds(row.number(2)),
          row.number(3),
          devices(db),
          decode_scheme(row.view(4)),
          row.number<bool>(5),
          row.number<bool>(6),
          row.number(1) == 0 || row.number(6) == 2,
          std::move(pools),
          std::move(pool_names)};
}

Future<ClusterRecord> ClusterCatalog::cluster() { return database_.read(steps::cluster); }

Future<> ClusterCatalog::start_epoch(std::chrono::milliseconds lease) {
  return database_.write([lease](sql::Connection& db) {
    db.run(
        "UPDATE cluster SET epoch = epoch + 1, longest_lease_ms = max(longest_lease_ms, ?), awaits_leases = "
        "min(awaits_leases, 1)",
        lease.count());
    std::vector<ReservationId> arenas;
    for (auto row =
             db.query("SELECT id FROM reservations WHERE quarantined = 0 AND ended_at IS NULL AND bucket IS NULL");
         row.next();) {
      arenas.push_back(row.id<ReservationId>(0));
    }
    for (const ReservationId& arena : arenas) {
      // A gateway's arenas are its own for as long as it is a member.
      if (db.is_postgres() && db.number("SELECT 1 FROM arenas WHERE id = ?", arena) != 0) continue;
      steps::end_reservation(db, arena, steps::devices_with_controllers(db, arena));
    }
  });
}

Future<uint64_t> ClusterCatalog::raise_epoch() {
  return database_.write([](sql::Connection& db) {
    db.run("UPDATE cluster SET epoch = epoch + 1");
    return db.number("SELECT epoch FROM cluster");
  });
}

Future<> ClusterCatalog::record_label(layout::DeviceId device, uint64_t epoch) {
  return database_.write(
      [=](sql::Connection& db) { db.run("UPDATE devices SET labelled_epoch = ? WHERE id = ?", epoch, device); });
}

Future<> ClusterCatalog::set_longest_lease(std::chrono::milliseconds lease) {
  return database_.write([lease](sql::Connection& db) {
    db.run("UPDATE cluster SET longest_lease_ms = ?, awaits_leases = 0", lease.count());
  });
}

Future<layout::DeviceId> ClusterCatalog::new_device_id() {
  return database_.write([](sql::Connection& db) {
    db.run("UPDATE cluster SET last_device = last_device + 1");
    return static_cast<layout::DeviceId>(db.number("SELECT last_device FROM cluster"));
  });
}

void steps::record_device(sql::Connection& db, const DeviceRecord& device) {
  remember_paths(db, device.id, device.paths);
  if (db.change("INSERT INTO devices (id, jbof, blocks, last_path, filling, pool) "
                "VALUES (?1, '', ?2, '', iif(EXISTS (SELECT 1 FROM pieces), 1, 0), coalesce((SELECT pool FROM "
                "pool_jbofs WHERE jbof "
                "= ?3), "
                "(SELECT pool FROM devices WHERE jbof = ?3 ORDER BY id LIMIT 1), 0)) ON CONFLICT DO NOTHING",
                device.id, device.blocks, device.jbof) > 0) {
    extents::add_free_device(db, device.id, device.blocks);
  }
  db.run("UPDATE devices SET jbof = ?, last_path = ?, paths = ?, draining = ?, remembered = ? WHERE id = ?",
         device.jbof, device.last_path, boost::algorithm::join(device.paths, "\n"), device.is_draining,
         device.is_remembered, device.id);
}

Future<> ClusterCatalog::record_device(DeviceRecord device) {
  return database_.write([device = std::move(device)](sql::Connection& db) { steps::record_device(db, device); },
                         Job::Kind::access);
}

void steps::remember_paths(sql::Connection& db, layout::DeviceId device, const std::vector<std::string>& kept) {
  std::vector<std::string> paths;
  if (auto row = db.query("SELECT paths FROM devices WHERE id = ?", device); row.next()) paths = paths_in(row.view(0));
  for (const std::string& path : paths) {
    if (std::ranges::count(kept, path) > 0) continue;
    db.run("INSERT INTO former_paths (path, device) VALUES (?1, ?2) ON CONFLICT (path) DO UPDATE SET device = ?2", path,
           device);
  }
}

Future<FormerDevices> ClusterCatalog::former_devices() {
  return database_.read([](sql::Connection& db) {
    FormerDevices former;
    // The migration may have taken one for forgotten that another gateway was just adding.
    for (auto row = db.query("SELECT id FROM forgotten_devices EXCEPT SELECT id FROM devices"); row.next();)
      former.forgotten.insert(row.number<layout::DeviceId>(0));
    std::set<std::string> in_use;
    std::set<layout::DeviceId> abandoned;
    for (const DeviceRecord& device : steps::devices(db)) {
      in_use.insert(device.paths.begin(), device.paths.end());
      if (device.paths.empty() && device.is_draining) abandoned.insert(device.id);
    }
    for (auto row = db.query("SELECT path, device FROM former_paths"); row.next();) {
      const std::string path = row.string(0);
      const auto device = row.number<layout::DeviceId>(1);
      if (in_use.contains(path)) continue;
      if (former.forgotten.contains(device)) former.forgotten_paths[path] = device;
      if (abandoned.contains(device)) former.abandoned_paths[path] = device;
    }
    return former;
  });
}

ClusterStatus steps::usage(sql::Connection& db) {
  ClusterStatus status;
  auto totals = db.query("SELECT count(*), sum(objects), sum(bytes) FROM buckets");
  totals.next();
  status.buckets = totals.number(0);
  status.objects = totals.number(1);
  status.object_bytes = totals.number(2);
  status.schemes = steps::describe_schemes(db);
  status.repair = steps::count_repairs(db);
  // Live space is what is left, so that this does not scan the objects' extents.
  auto row = db.query(
      "SELECT id, blocks, free_blocks,"
      " (SELECT sum(blocks) FROM extents INDEXED BY reserved_extents WHERE state = 'reserved' AND device = d.id),"
      " (SELECT sum(blocks) FROM extents INDEXED BY retired_extents WHERE state = 'retired' AND device = d.id),"
      " (SELECT sum(blocks) FROM extents INDEXED BY quarantined_extents"
      "  WHERE state = 'quarantined' AND device = d.id), draining, filling, unverified > 0 "
      "FROM devices d ORDER BY id");
  while (row.next()) {
    DeviceStatus& device = status.devices.emplace_back();
    device.id = row.number<uint32_t>(0);
    device.free_bytes = row.number(2) * layout::kBlockBytes;
    device.reserved_bytes = row.number(3) * layout::kBlockBytes;
    device.retired_bytes = row.number(4) * layout::kBlockBytes;
    device.quarantined_bytes = row.number(5) * layout::kBlockBytes;
    device.draining = row.number<bool>(6);
    device.filling = row.number<bool>(7);
    device.unverified = row.number<bool>(8);
    device.live_bytes = (row.number(1) - 2 * layout::kLabelAreaBlocks) * layout::kBlockBytes - device.free_bytes -
                        device.reserved_bytes - device.retired_bytes - device.quarantined_bytes;
  }
  return status;
}

Future<ClusterStatus> ClusterCatalog::usage() {
  return database_.read([this](sql::Connection& db) {
    ClusterStatus status = steps::usage(db);
    if (db.is_postgres()) {
      status.database = database_.name();
      status.gateways = steps::gateways(db, database_.gateway());
    }
    status.catalog_failed_sync = database_.has_failed_to_sync();
    return status;
  });
}

}  // namespace crowfly::gateway
