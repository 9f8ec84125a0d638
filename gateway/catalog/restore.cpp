// Making an old copy of the catalog fit to serve.

#include <algorithm>

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/extents.h"
#include "gateway/catalog/quotas.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

// More rows, buckets and changes than can be made in an epoch, which lasts about a lease while there are any.
constexpr uint64_t kNumbersPerEpoch = 1 << 24;
// A device that is down may be ahead of those that answered, if they were down before. This is some weeks' worth.
constexpr uint64_t kEpochsUnseen = 1 << 16;

// The lost catalog gave out numbers that this one knows nothing of, and clients may still have them.
void skip_numbers(sql::Connection& db, const Restoration& restoration) {
  const uint64_t epoch = db.number("SELECT epoch FROM cluster");
  const bool saw_all = std::ranges::all_of(
      steps::devices(db), [&](const DeviceRecord& device) { return restoration.devices.contains(device.id); });
  const uint64_t epochs = std::max(epoch, restoration.epoch) + (saw_all ? 1 : kEpochsUnseen) - epoch;
  db.run(
      "UPDATE cluster SET epoch = epoch + ?1, last_row = last_row + ?2, last_snapshot = last_snapshot + ?2, "
      "feed = feed + ?2, feed_floor = feed + ?2, last_device = max(last_device, ?3)",
      epochs, epochs * kNumbersPerEpoch, *restoration.devices.rbegin());
  const uint64_t last_bucket = db.number("SELECT seq FROM sqlite_sequence WHERE name = 'buckets'");
  db.run("DELETE FROM sqlite_sequence WHERE name = 'buckets'");
  db.run("INSERT INTO sqlite_sequence VALUES ('buckets', ?)", last_bucket + epochs * kNumbersPerEpoch);
}

// No reader or writer that these waited for outlasts the hold on allocation.
void free_all_but_live(sql::Connection& db) {
  struct Held {
    layout::Extent extent;
    std::string state;
    std::string owner;
  };
  std::vector<Held> all;
  for (auto row = db.query(
           "SELECT device, first_block, blocks, state, owner FROM extents WHERE state != 'live' AND state != 'free'");
       row.next();) {
    const layout::Extent extent{row.number<layout::DeviceId>(0), row.number(1), row.number(2)};
    all.push_back({extent, row.string(3), row.string(4)});
  }
  for (const auto& [extent, state, owner] : all) extents::move(db, extent, {state, owner}, extents::kFree);
  std::vector<ReservationId> live;
  for (auto row = db.query("SELECT id FROM reservations WHERE ended_at IS NULL"); row.next();)
    live.push_back(row.id<ReservationId>(0));
  for (const ReservationId& reservation : live) quotas::discharge(db, reservation);
  db.run_script("DELETE FROM retirements; DELETE FROM controllers; DELETE FROM reservations");
}

// A snapshot is written after it is taken, so it lies in what it calls free. It must last until there is another.
void adopt(sql::Connection& db, const StoredSnapshot& snapshot) {
  const layout::BlobId& id = snapshot.blob.id;
  for (const layout::Segment& segment : snapshot.segments) {
    for (const layout::Shard& shard : segment.shards) {
      const bool is_default = db.number("SELECT pool FROM devices WHERE id = ?", shard.extent.device) == 0;
      if (is_default && extents::try_move(db, shard.extent, extents::kFree, extents::reserved(id))) continue;
      return steps::end_reservation(db, id, {});  // It was not whole, and repair has moved it onto a lost object.
    }
  }
  steps::add_blob(db, {id, snapshot.segments, {id}});
  db.run(
      "INSERT INTO snapshots (number, blob, taken_at, ticket, changes, settled) "
      "SELECT ?, ?, ?, last_ticket, 0, 1 FROM cluster",
      snapshot.number, id, snapshot.taken_at);
}

}  // namespace

void steps::require_allocation_allowed(sql::Connection& db) {
  const auto [awaits_writers, awaits_leases] = db.memo().recall("", [&] {
    auto row = db.query("SELECT awaits_writers, awaits_leases FROM cluster");
    return row.next() ? std::pair(row.number<bool>(0), row.number<bool>(1)) : std::pair(false, false);
  });
  if (awaits_writers) {
    throw Error(Code::service_unavailable,
                "The catalog was restored, and nothing can be stored until its earlier writers are known to be gone: "
                "see crowfly admin resume --help.");
  }
  if (awaits_leases) {
    throw Error(Code::service_unavailable, "The catalog was restored, and nothing can be stored for one lease.");
  }
}

Future<> MaintenanceCatalog::begin_restore(Restoration restoration) {
  return database_.write([restoration = std::move(restoration)](sql::Connection& db) {
    if (db.is_postgres()) {
      steps::expel_all(db);
    } else if (auto row = db.query("PRAGMA quick_check(1)"); row.next() && row.view(0) != "ok") {
      throw CatalogDamaged(CatalogDamaged::Place::file, row.view(0));
    }
    skip_numbers(db, restoration);
    steps::drop_snapshots_before(db, INT64_MAX);
    free_all_but_live(db);
    if (restoration.source) adopt(db, *restoration.source);
    db.run(
        "UPDATE cluster SET awaits_writers = ?, awaits_leases = 2, kept_after = last_ticket, snapshot_at = 0, "
        "scrub_began_at = ?, scrubbed_to = x''",
        restoration.awaits_writers, wall_time());
  });
}

Future<> MaintenanceCatalog::resume_writes() {
  return database_.write([](sql::Connection& db) { db.run("UPDATE cluster SET awaits_writers = 0"); });
}

}  // namespace crowfly::gateway
