#include <algorithm>

#include "gateway/catalog/cluster/cluster_catalog.h"
#include "gateway/catalog/space/extents.h"
#include "gateway/catalog/steps.h"
#include "layout/label.h"

namespace crowfly::gateway {
namespace {

using layout::DeviceId;

const sql::Select<ReservationId()> kOpenArenas{
    {kReservations}, "SELECT id FROM reservations WHERE quarantined = 0 AND ended_at IS NULL AND bucket IS NULL"};
const sql::Select<bool()> kHoldsAnything{{kPieces}, "SELECT 1 FROM pieces LIMIT 1"};
const sql::Select<std::tuple<uint64_t, uint64_t, uint64_t>()> kTotals{
    {kBuckets}, "SELECT count(*), sum(objects), sum(bytes) FROM buckets"};
const sql::Select<std::tuple<uint64_t, uint64_t, uint64_t>(DeviceId)> kHeldBlocks{
    {kExtents},
    sql::with_hints("SELECT (SELECT sum(blocks) FROM extents {} WHERE state = 'reserved' AND device = $1), "
                    "(SELECT sum(blocks) FROM extents {} WHERE state = 'retired' AND device = $1), "
                    "(SELECT sum(blocks) FROM extents {} WHERE state = 'quarantined' AND device = $1)",
                    "INDEXED BY reserved_extents", "INDEXED BY retired_extents", "INDEXED BY quarantined_extents")};

PoolId pool_for_jbof(sql::Transaction& db, const std::string& jbof) {
  if (const auto named = db.get(kPoolJbofs, jbof)) return named->second;
  const std::vector<DeviceRecord> devices = steps::devices(db);
  const auto neighbour = std::ranges::find(devices, jbof, &DeviceRecord::jbof);
  return neighbour == devices.end() ? kDefaultPool : neighbour->pool;
}

}  // namespace

std::vector<DeviceRecord> steps::devices(sql::Transaction& db) {
  std::vector<DeviceRecord> all;
  for (DeviceRow& row : db.every(kDevices)) all.push_back(std::move(row.device));
  return all;
}

ClusterRecord steps::cluster(sql::Transaction& db) {
  db.prefetch_rows(kDevices);
  db.prefetch_rows(kPools);
  db.prefetch_rows(kJournal);
  const ClusterRow row = db.at(kCluster);
  ClusterRecord record{row.state, row.longest_lease, row.last_row + row.last_ticket + row.last_snapshot};
  for (DeviceRow& one : db.every(kDevices)) {
    record.free_blocks[one.device.id] = one.free_blocks;
    record.devices.push_back(std::move(one.device));
  }
  record.scheme = row.scheme;
  record.awaits_writers = row.awaits_writers;
  record.awaits_leases = row.awaits_leases != 0 && row.awaits_leases != kRestoredWhole;
  record.is_unstarted = row.state.epoch == 0 || row.awaits_leases >= kRestoredWithLoss;
  record.journal_reserve_blocks = db.at(kJournal).reserve_blocks;
  for (const PoolRow& pool : db.every(kPools)) {
    record.pools[pool.id] = pool.scheme;
    record.pool_names[pool.id] = pool.name;
  }
  return record;
}

Future<ClusterRecord> ClusterCatalog::cluster() {
  return database_.read([](sql::Transaction& db) { return steps::cluster(db); });
}

Future<> ClusterCatalog::start_epoch(std::chrono::milliseconds lease) {
  return database_.write_ahead([lease](sql::Transaction& db) {
    db.update(kCluster, [&](ClusterRow& cluster) {
      ++cluster.state.epoch;
      cluster.longest_lease = std::max(cluster.longest_lease, lease);
      cluster.awaits_leases = cluster.awaits_leases == kRestoredWhole ? 0 : std::min(cluster.awaits_leases, 1);
    });
    for (const ReservationId& arena : db.all(kOpenArenas)) {
      // A gateway's arenas are its own for as long as it is a member.
      if (steps::has_owner(db, arena) || steps::abandon_log(db, arena)) continue;
      steps::end_reservation(db, arena, steps::devices_with_controllers(db, arena));
    }
  });
}

Future<uint64_t> ClusterCatalog::raise_epoch() {
  return database_.write_ahead([](sql::Transaction& db) {
    return db.update(kCluster, [](ClusterRow& cluster) { ++cluster.state.epoch; }).state.epoch;
  });
}

Future<> ClusterCatalog::record_labels(std::set<DeviceId> devices, uint64_t epoch) {
  return database_.write_ahead([devices = std::move(devices), epoch](sql::Transaction& db) {
    for (const DeviceId device : devices)
      db.update(kDevices, device, [&](DeviceRow& row) { row.device.labelled_epoch = epoch; });
  });
}

Future<> ClusterCatalog::set_longest_lease(std::chrono::milliseconds lease) {
  return database_.write_ahead([lease](sql::Transaction& db) {
    db.update(kCluster, [&](ClusterRow& cluster) {
      cluster.longest_lease = lease;
      cluster.awaits_leases = 0;
    });
  });
}

Future<DeviceId> ClusterCatalog::new_device_id() {
  return database_.write_ahead([](sql::Transaction& db) {
    return DeviceId{db.update(kCluster, [](ClusterRow& cluster) { ++cluster.last_device; }).last_device};
  });
}

void steps::record_device(sql::Transaction& db, const DeviceRecord& device) {
  if (!db.get(kDevices, device.id)) {
    DeviceRecord added{.id = device.id, .blocks = device.blocks};
    added.is_filling = db.value(kHoldsAnything);
    added.pool = pool_for_jbof(db, device.jbof);
    db.insert(kDevices, {added});
    extents::add_free_device(db, device.id, device.blocks);
    count_other_change(db);
  }
  db.update(kDevices, device.id, [&](DeviceRow& row) {
    DeviceRecord& stored = row.device;
    remember_paths(db, stored, device.paths);
    if (stored.paths != device.paths || stored.is_draining != device.is_draining) count_other_change(db);
    stored.jbof = device.jbof;
    stored.last_path = device.last_path;
    stored.paths = device.paths;
    stored.is_draining = device.is_draining;
    stored.is_remembered = device.is_remembered;
  });
}

Future<> ClusterCatalog::record_device(DeviceRecord device) {
  return database_.write_ahead([device = std::move(device)](sql::Transaction& db) { steps::record_device(db, device); },
                               Job::Kind::access);
}

void steps::remember_paths(sql::Transaction& db, const DeviceRecord& device, const std::vector<std::string>& kept) {
  for (const std::string& path : device.paths) {
    if (std::ranges::count(kept, path) == 0) db.put(kFormerPaths, {path, device.id});
  }
}

Future<FormerDevices> ClusterCatalog::former_devices() {
  return database_.read([](sql::Transaction& db) {
    FormerDevices former;
    for (const DeviceId device : db.every(kForgottenDevices)) former.forgotten.insert(device);
    std::set<std::string> in_use;
    std::set<DeviceId> abandoned;
    for (const DeviceRecord& device : steps::devices(db)) {
      // The migration may have taken one for forgotten that another gateway was just adding.
      former.forgotten.erase(device.id);
      in_use.insert(device.paths.begin(), device.paths.end());
      if (device.paths.empty() && device.is_draining) abandoned.insert(device.id);
    }
    for (const auto& [path, device] : db.every(kFormerPaths)) {
      if (in_use.contains(path)) continue;
      if (former.forgotten.contains(device)) former.forgotten_paths[path] = device;
      if (abandoned.contains(device)) former.abandoned_paths[path] = device;
    }
    return former;
  });
}

ClusterStatus steps::usage(sql::Transaction& db) {
  ClusterStatus status;
  std::tie(status.buckets, status.objects, status.object_bytes) = db.value(kTotals);
  status.schemes = describe_schemes(db);
  status.repair = count_repairs(db);
  const std::vector<DeviceRow> rows = db.every(kDevices);
  for (const DeviceRow& row : rows) db.prefetch(kHeldBlocks, row.device.id);
  std::map<DeviceId, uint64_t> log_blocks;
  for (const JournalLog& log : journal_logs(db)) log_blocks[log.device] += log.blocks();
  for (const auto& [record, free] : rows) {
    const auto [reserved, retired, quarantined] = db.value(kHeldBlocks, record.id);
    DeviceStatus& device = status.devices.emplace_back();
    device.id = number(record.id);
    device.free_bytes = free * layout::kBlockBytes;
    device.journal_bytes = log_blocks[record.id] * layout::kBlockBytes;
    device.reserved_bytes = reserved * layout::kBlockBytes - device.journal_bytes;
    device.retired_bytes = retired * layout::kBlockBytes;
    device.quarantined_bytes = quarantined * layout::kBlockBytes;
    // What is left, so that this does not scan the objects' extents.
    device.live_bytes =
        (record.blocks - 2 * layout::kLabelAreaBlocks - free - reserved - retired - quarantined) * layout::kBlockBytes;
    device.draining = record.is_draining;
    device.filling = record.is_filling;
    device.unverified = record.unverified > 0;
  }
  return status;
}

Future<ClusterStatus> ClusterCatalog::usage() {
  return database_.read([this](sql::Transaction& db) {
    ClusterStatus status = steps::usage(db);
    status.database = database_.name();
    if (db.is_shared()) status.gateways = steps::gateways(db, database_.gateway());
    status.catalog_failed_sync = database_.has_failed_to_sync();
    return status;
  });
}

}  // namespace crowfly::gateway
