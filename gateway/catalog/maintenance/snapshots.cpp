// The catalog's record of its own snapshots, and of the space that they keep.

#include "gateway/catalog/db/sqlite/sqlite.h"
#include "gateway/catalog/maintenance/maintenance_catalog.h"
#include "gateway/catalog/maintenance/verify.h"
#include "gateway/catalog/steps.h"
#include "layout/stored_form.h"

namespace crowfly::gateway {
namespace {

const sql::Select<layout::Scheme()> kSchemesInUse{{kCluster, kBuckets},
                                                  "SELECT scheme FROM cluster UNION SELECT scheme FROM buckets"};

uint64_t count_changes(const ClusterRow& cluster) {
  return cluster.last_row + cluster.last_ticket + cluster.feed + cluster.other_changes;
}

layout::Scheme strongest_scheme(sql::Transaction& db, const std::set<layout::DeviceId>& down) {
  const layout::Pool pool = pool_of(steps::devices(db), kDefaultPool);
  layout::Scheme strongest;
  const auto raise_to = [&](const layout::Scheme& scheme) {
    if (const layout::Scheme raised = strongest.raised_to(scheme); pool.widest(raised, down) > 0) strongest = raised;
  };
  raise_to(pool.scheme_for({}));
  for (const layout::Scheme& scheme : db.rows(kSchemesInUse)) raise_to(scheme);
  if (strongest.parity == 0) raise_to({1, 1, 1});
  if (strongest.parity == 0) raise_to({1, 1, 0});
  return strongest;
}

}  // namespace

void steps::drop_snapshots_before(sql::Transaction& db, uint64_t number) {
  for (const SnapshotRow& snapshot : db.every(kSnapshots)) {
    if (snapshot.number >= number) break;
    drop_reference(db, snapshot.blob);
    db.erase(kSnapshots, snapshot.number);
  }
}

void MaintenanceCatalog::copy_to(const std::filesystem::path& file, const std::stop_token& stop) {
  const bool is_shared = database_.tracker() != nullptr;
  try {
    database_.copy_to(file, stop);
    sql::Sqlite copy(file, sql::Sqlite::Role::copy_reader);
    sql::Transaction db(copy);
    // A copy of a shared catalog is made from its rows, so its pages say nothing of the database's.
    if (const std::string fault = copy.find_corruption(stop); !fault.empty()) {
      if (!is_shared) throw db.damage(fault);
      throw Error(Code::internal_error, "The copy of the catalog in the data folder is damaged; check that disk.");
    }
    verify_rows(db, stop);
    verify_rules(db, stop);
  } catch (const CatalogDamaged& in_copy) {
    CatalogDamaged found(is_shared ? CatalogDamaged::Place::postgres : CatalogDamaged::Place::file, in_copy.cause);
    found.alters_rights = in_copy.alters_rights;
    database_.note_damage(found);
    throw CatalogDamaged(found);
  }
}

Future<SnapshotSurvey> MaintenanceCatalog::survey_snapshots() {
  return database_.read([](sql::Transaction& db) {
    db.prefetch_rows(kSnapshots);
    SnapshotSurvey survey{steps::cluster(db)};
    const ClusterRow cluster = db.at(kCluster);
    const uint64_t freed_up_to = cluster.kept_after.value_or(cluster.last_ticket);
    survey.keeps_space = freed_up_to < cluster.last_ticket;
    survey.timed_from = cluster.snapshot_at;
    const std::vector<SnapshotRow> snapshots = db.every(kSnapshots);
    if (snapshots.empty()) return survey;
    const SnapshotRow& newest = snapshots.back();
    db.prefetch_rows(kRepairs, newest.blob);
    const BlobRow blob = db.at(kBlobs, newest.blob);
    const auto repair = db.get(kRepairs, newest.blob);
    survey.newest = {newest.number, newest.taken_at, blob.blob, layout::decode_placement(blob.placement)};
    survey.is_settled = newest.is_settled;
    survey.is_current =
        newest.changes == count_changes(cluster) && !(repair && repair->state == RepairState::unreadable);
    survey.is_whole = freed_up_to <= newest.ticket;
    return survey;
  });
}

Future<SnapshotStart> MaintenanceCatalog::begin_snapshot(bool keep_whole, std::set<layout::DeviceId> down) {
  return database_.write([keep_whole, down = std::move(down)](sql::Transaction& db) {
    steps::require_allocation_allowed(db);
    const ClusterRow cluster = db.update(kCluster, [&](ClusterRow& row) {
      if (keep_whole) row.kept_after = row.kept_after.value_or(row.last_ticket);
    });
    return SnapshotStart{wall_time(), cluster.last_ticket, count_changes(cluster), strongest_scheme(db, down),
                         cluster.last_snapshot};
  });
}

Future<> MaintenanceCatalog::add_snapshot(SnapshotStart start, NewBlob blob) {
  return database_.write([start, blob = std::move(blob)](sql::Transaction& db) {
    db.update(kCluster, [&](ClusterRow& cluster) {
      if (cluster.last_snapshot++ != start.follows) throw SnapshotOvertaken();
      cluster.snapshot_at = start.at;
    });
    steps::add_blob(db, blob);
    const layout::Scheme due = strongest_scheme(db, {});
    if (!blob.scheme.survives_as_much_as(due)) steps::queue_raise(db, blob.id, due);
    db.insert(kSnapshots, {start.follows + 1, blob.id, start.at, start.ticket, start.changes});
  });
}

// Dropping the older ones is no change that calls for another, and the new one does not need their blocks.
Future<> MaintenanceCatalog::settle_snapshot(uint64_t number) {
  return database_.write([number](sql::Transaction& db) {
    const uint64_t before = db.at(kCluster).last_ticket;
    steps::drop_snapshots_before(db, number);
    ClusterRow cluster = db.at(kCluster);
    db.update(kSnapshots, number, [&](SnapshotRow& snapshot) {
      snapshot.is_settled = true;
      snapshot.changes += cluster.last_ticket - before;
      if (snapshot.ticket == before) snapshot.ticket = cluster.last_ticket;
      if (cluster.kept_after) cluster.kept_after = std::max(*cluster.kept_after, snapshot.ticket);
    });
    db.put(kCluster, cluster);
  });
}

Future<> MaintenanceCatalog::keep_snapshot_whole(bool keep) {
  return database_.write([keep](sql::Transaction& db) {
    const bool keeps = keep && !db.every(kSnapshots).empty();
    db.update(kCluster, [keeps](ClusterRow& cluster) {
      cluster.kept_after = keeps ? std::optional(cluster.kept_after.value_or(cluster.last_ticket)) : std::nullopt;
    });
  });
}

}  // namespace crowfly::gateway
