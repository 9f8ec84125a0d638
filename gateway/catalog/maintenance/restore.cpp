// Making an old copy of the catalog fit to serve.

#include <algorithm>

#include "gateway/catalog/access/quotas.h"
#include "gateway/catalog/maintenance/maintenance_catalog.h"
#include "gateway/catalog/space/extents.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

// More rows, buckets and changes than can be made in an epoch, which lasts about a lease while there are any.
constexpr uint64_t kNumbersPerEpoch = 1 << 24;
// A device that is down may be ahead of those that answered, if they were down before. This is some weeks' worth.
constexpr uint64_t kEpochsUnseen = 1 << 16;

const sql::Select<std::string()> kQuickCheck{{}, "PRAGMA quick_check(1)"};
const sql::Select<ExtentRow()> kNeitherLiveNorFree{{kExtents},
                                                   kExtents.select() + " WHERE state != 'live' AND state != 'free'"};
const sql::Select<ReservationRow()> kUnendedReservations{{kReservations},
                                                         kReservations.select() + " WHERE ended_at IS NULL"};
// They may be millions, and no reader of the change record goes on past a restore.
const sql::Command<void()> kDropRetirements{{kRetirements}, "DELETE FROM retirements"};
const sql::Command<void()> kDropControllers{{kControllers}, "DELETE FROM controllers"};
// But for the receipts of renames, which are as true as the rest of the catalog.
const sql::Command<void()> kDropReservations{{kReservations},
                                             "DELETE FROM reservations WHERE bucket IS NOT NULL OR etag IS NULL"};

// The lost catalog gave out numbers that this one knows nothing of, and clients may still have them.
void skip_numbers(sql::Transaction& db, const Restoration& restoration) {
  const bool saw_all = std::ranges::all_of(
      steps::devices(db), [&](const DeviceRecord& device) { return restoration.devices.contains(device.id); });
  db.update(kCluster, [&](ClusterRow& cluster) {
    const uint64_t epoch = std::max(cluster.state.epoch, restoration.epoch) + (saw_all ? 1 : kEpochsUnseen);
    const uint64_t skipped = (epoch - cluster.state.epoch) * kNumbersPerEpoch;
    cluster.state.epoch = epoch;
    for (uint64_t* last : {&cluster.last_row, &cluster.last_snapshot, &cluster.last_bucket, &cluster.feed})
      *last += skipped;
    cluster.feed_floor = cluster.feed;
    cluster.last_device = std::max(cluster.last_device, number(*restoration.devices.rbegin()));
    steps::skip_change_numbers(db, skipped);
  });
}

// No reader or writer that these waited for outlasts the hold on allocation.
void free_all_but_live(sql::Transaction& db) {
  const std::vector<ExtentRow> held = db.all(kNeitherLiveNorFree);
  for (const ExtentRow& row : held) db.learn(kExtents, row);
  for (const ExtentRow& row : held) extents::prefetch(db, {row.extent}, /*to_free=*/true);
  for (const auto& [extent, state, owner] : held) extents::move(db, {extent}, {state, owner}, extents::kFree);
  for (ReservationRow& reservation : db.all(kUnendedReservations)) quotas::discharge(db, reservation);
  db.erase_all(kJournalLogs);
  for (const auto* drop : {&kDropRetirements, &kDropControllers, &kDropReservations}) db.run(*drop);
}

// A snapshot is written after it is taken, so it lies in what it calls free. It must last until there is another.
void adopt(sql::Transaction& db, const StoredSnapshot& snapshot) {
  const layout::BlobId& id = snapshot.blob.id;
  for (const layout::Extent& extent : extents::of(snapshot.segments)) {
    const auto device = db.get(kDevices, extent.device);
    const bool is_default = device && device->device.pool == kDefaultPool;
    if (is_default && extents::try_move(db, extent, extents::kFree, extents::reserved(id))) continue;
    return steps::end_reservation(db, id, {});  // It was not whole, and repair has moved it onto a lost object.
  }
  steps::add_blob(db, {id, snapshot.segments, {id}});
  db.insert(kSnapshots, {snapshot.number, id, snapshot.taken_at, db.at(kCluster).last_ticket, 0, true, snapshot.key});
}

}  // namespace

void steps::require_allocation_allowed(sql::Transaction& db) {
  const ClusterRow cluster = db.at(kCluster);
  if (cluster.awaits_writers) {
    throw Error(Code::service_unavailable,
                "The catalog was restored, and nothing can be stored until its earlier writers are known to be gone: "
                "see crowfly admin resume --help.");
  }
  if (cluster.awaits_leases != 0 && cluster.awaits_leases != kRestoredWhole) {
    throw Error(Code::service_unavailable, "The catalog was restored, and nothing can be stored for one lease.");
  }
}

void steps::begin_restore(sql::Transaction& db, const Restoration& restoration) {
  if (const std::string fault = db.is_shared() ? "ok" : db.value(kQuickCheck); fault != "ok") throw db.damage(fault);
  skip_numbers(db, restoration);
  drop_snapshots_before(db, INT64_MAX);
  free_all_but_live(db);
  if (restoration.source) adopt(db, *restoration.source);
  db.update(kCluster, [&](ClusterRow& cluster) {
    cluster.awaits_writers = restoration.awaits_writers;
    cluster.awaits_leases = kRestoredWithLoss;
    cluster.kept_after = cluster.last_ticket;
    cluster.snapshot_at = {};
    cluster.scrub_began_at = wall_time();
    cluster.scrubbed_to.emplace();
  });
}

Future<> MaintenanceCatalog::resume_writes() {
  return database_.write(
      [](sql::Transaction& db) { db.update(kCluster, [](ClusterRow& cluster) { cluster.awaits_writers = false; }); });
}

}  // namespace crowfly::gateway
