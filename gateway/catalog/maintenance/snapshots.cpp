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

// In objects, of whose size an entry of the feed is about a sixteenth.
const sql::Select<uint64_t()> kWeight{
    {kBuckets, kRetirements, kReservations, kCluster},
    "SELECT (SELECT coalesce(sum(objects), 0) FROM buckets) + (SELECT count(*) FROM retirements) + "
    "(SELECT count(*) FROM reservations) + (SELECT (feed - feed_floor) / 16 FROM cluster)"};

bool is_journal_whole(sql::Transaction& db) {
  if (steps::current_term(db) == 0) return false;
  uint64_t reached = 0;
  for (const SnapshotRow& row : db.every(kSnapshots)) reached = row.is_settled ? row.record : reached;
  return reached >= db.at(kJournal).base;
}

void survey_journal(sql::Transaction& db, SnapshotSurvey& survey) {
  survey.has_journal = steps::current_term(db) != 0;
  if (!survey.has_journal) return;
  survey.is_journal_whole = is_journal_whole(db);
  const Anchor anchor = steps::anchor(db);
  for (const Anchor::ClosedSet& set : anchor.closed_sets()) {
    survey.closed_log_devices.insert(set.devices);
    survey.has_weak_logs |= !anchor.are_enough(set.devices, anchor.full);
  }
  survey.is_journal_full = steps::is_journal_full(db, anchor);
}

}  // namespace

layout::Scheme steps::strongest_scheme(sql::Transaction& db, const std::set<layout::DeviceId>& down) {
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

StoredSnapshot steps::stored_snapshot(sql::Transaction& db, const SnapshotRow& row) {
  const BlobRow blob = db.at(kBlobs, row.blob);
  return {row.number, row.taken_at, blob.blob, layout::decode_placement(blob.placement), row.key};
}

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
    db.prefetch_rows(kJournalLogs);
    SnapshotSurvey survey{steps::cluster(db)};
    const ClusterRow cluster = db.at(kCluster);
    const uint64_t freed_up_to = cluster.kept_after.value_or(cluster.last_ticket);
    survey.keeps_space = freed_up_to < cluster.last_ticket;
    survey.timed_from = cluster.snapshot_at;
    const std::vector<SnapshotRow> snapshots = db.every(kSnapshots);
    if (!snapshots.empty()) survey.newest = steps::stored_snapshot(db, snapshots.back());
    survey_journal(db, survey);
    if (survey.is_journal_whole) survey.keeps_space = false;
    if (snapshots.empty()) return survey;
    const SnapshotRow& newest = snapshots.back();
    const auto repair = db.get(kRepairs, newest.blob);
    survey.newest_weight = newest.weight;
    survey.is_settled = newest.is_settled;
    survey.is_current =
        newest.changes == count_changes(cluster) && !(repair && repair->state == RepairState::unreadable);
    survey.is_whole = freed_up_to <= newest.ticket;
    return survey;
  });
}

Future<SnapshotStart> MaintenanceCatalog::begin_snapshot(bool keep_whole, std::set<layout::DeviceId> down) {
  const auto work = [keep_whole, down = std::move(down)](sql::Transaction& db) {
    steps::require_allocation_allowed(db);
    const bool has_journal = steps::current_term(db) != 0;
    const ClusterRow cluster = db.update(kCluster, [&](ClusterRow& row) {
      if (keep_whole && !has_journal) row.kept_after = row.kept_after.value_or(row.last_ticket);
    });
    return SnapshotStart{
        wall_time(),           cluster.last_ticket,           count_changes(cluster), steps::strongest_scheme(db, down),
        cluster.last_snapshot, steps::last_record(db).number, db.value(kWeight)};
  };
  return database_.write(work, Job::Priority::snapshot);
}

Future<> MaintenanceCatalog::add_snapshot(SnapshotStart start, NewBlob blob, std::string key) {
  const auto work = [start, blob = std::move(blob), key = std::move(key)](sql::Transaction& db) {
    db.update(kCluster, [&](ClusterRow& cluster) {
      if (cluster.last_snapshot++ != start.follows) throw SnapshotOvertaken();
      cluster.snapshot_at = start.at;
    });
    steps::add_blob(db, blob);
    const layout::Scheme due = steps::strongest_scheme(db, {});
    if (!blob.scheme.survives_as_much_as(due)) steps::queue_raise(db, blob.id, due);
    db.insert(kSnapshots, {start.follows + 1, blob.id, start.at, start.ticket, start.changes, false, key, start.record,
                           start.weight});
  };
  return database_.write(work, Job::Priority::snapshot);
}

// Dropping the older ones is no change that calls for another, and the new one does not need their blocks.
void steps::settle_snapshot(sql::Transaction& db, uint64_t number) {
  auto snapshot = db.get(kSnapshots, number);
  if (!snapshot || snapshot->is_settled) return;
  const uint64_t before = db.at(kCluster).last_ticket;
  drop_snapshots_before(db, number);
  drop_logs_closed_by(db, snapshot->record);
  ClusterRow cluster = db.at(kCluster);
  snapshot->is_settled = true;
  snapshot->changes += cluster.last_ticket - before;
  if (snapshot->ticket == before) snapshot->ticket = cluster.last_ticket;
  db.put(kSnapshots, *snapshot);
  if (cluster.kept_after) cluster.kept_after = std::max(*cluster.kept_after, snapshot->ticket);
  if (is_journal_whole(db)) cluster.kept_after.reset();
  db.put(kCluster, cluster);
}

Future<uint64_t> MaintenanceCatalog::weight() {
  return database_.read([](sql::Transaction& db) { return db.value(kWeight); });
}

Future<> MaintenanceCatalog::keep_snapshot_whole(bool keep) {
  return database_.write_ahead([keep](sql::Transaction& db) {
    if (keep && steps::current_term(db) != 0) return;
    const bool keeps = keep && !db.every(kSnapshots).empty();
    db.update(kCluster, [keeps](ClusterRow& cluster) {
      cluster.kept_after = keeps ? std::optional(cluster.kept_after.value_or(cluster.last_ticket)) : std::nullopt;
    });
  });
}

}  // namespace crowfly::gateway
