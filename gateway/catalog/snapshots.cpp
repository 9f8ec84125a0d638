// The catalog's record of its own snapshots, and of the space that they keep.

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/columns.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/steps.h"
#include "gateway/catalog/verify.h"
#include "layout/stored_form.h"

namespace crowfly::gateway {
namespace {

uint64_t count_changes(sql::Connection& db) {
  return db.number("SELECT last_row + last_ticket + feed + amendments FROM cluster");
}

layout::Scheme strongest_scheme(sql::Connection& db, const std::set<layout::DeviceId>& down) {
  const layout::Pool pool = pool_of(steps::devices(db), kDefaultPool);
  layout::Scheme strongest;
  const auto raise_to = [&](const layout::Scheme& scheme) {
    if (const layout::Scheme raised = strongest.raised_to(scheme); pool.widest(raised, down) > 0) strongest = raised;
  };
  raise_to(pool.scheme_for({}));
  for (auto row = db.query("SELECT scheme FROM cluster UNION SELECT scheme FROM buckets"); row.next();) {
    raise_to(decode_scheme(row.view(0)));
  }
  if (strongest.parity == 0) raise_to({1, 1, 1});
  if (strongest.parity == 0) raise_to({1, 1, 0});
  return strongest;
}

}  // namespace

void steps::drop_snapshots_before(sql::Connection& db, uint64_t number) {
  for (auto row = db.query("SELECT blob FROM snapshots WHERE number < ?", number); row.next();) {
    drop_reference(db, row.id<layout::BlobId>(0));
  }
  db.run("DELETE FROM snapshots WHERE number < ?", number);
}

void MaintenanceCatalog::copy_to(const std::filesystem::path& file, const std::stop_token& stop) try {
  database_.copy_to(file, stop);
  sql::Sqlite copy(file, sql::Sqlite::Role::copy_reader);
  // A copy of a shared catalog is made from its rows, so its pages say nothing of the database's.
  if (const std::string fault = copy.find_corruption(stop); !fault.empty()) {
    if (!database_.is_shared()) throw CatalogDamaged(CatalogDamaged::Place::file, fault);
    throw Error(Code::internal_error, "The copy of the catalog in the data folder is damaged; check that disk.");
  }
  verify_rows(copy, stop);
  verify_rules(copy, stop);
} catch (const CatalogDamaged& in_copy) {
  const auto place = database_.is_shared() ? CatalogDamaged::Place::postgres : CatalogDamaged::Place::file;
  CatalogDamaged found(place, in_copy.cause);
  found.alters_rights = in_copy.alters_rights;
  database_.note_damage(found);
  throw CatalogDamaged(found);
}

Future<SnapshotSurvey> MaintenanceCatalog::survey_snapshots() {
  return database_.read([](sql::Connection& db) {
    SnapshotSurvey survey{steps::cluster(db)};
    if (auto row = db.query("SELECT kept_after < last_ticket, snapshot_at FROM cluster"); row.next()) {
      survey.keeps_space = row.number<bool>(0);
      survey.timed_from = time_at(row, 1);
    }
    auto row = db.query(
        "SELECT number, taken_at, blob, generation, placement, settled, "
        "changes = ? AND NOT EXISTS (SELECT 1 FROM repairs WHERE repairs.blob = id AND state = ?), "
        "(SELECT coalesce(kept_after, last_ticket) <= ticket FROM cluster) "
        "FROM snapshots JOIN blobs ON id = blob ORDER BY number DESC LIMIT 1",
        count_changes(db), RepairState::unreadable);
    if (!row.next()) return survey;
    survey.newest = {row.number(0), time_at(row, 1), layout::BlobVersion{row.id<layout::BlobId>(2), row.number(3)},
                     layout::decode_placement(row.view(4))};
    survey.is_settled = row.number<bool>(5);
    survey.is_current = row.number<bool>(6);
    survey.is_whole = row.number<bool>(7);
    return survey;
  });
}

Future<SnapshotStart> MaintenanceCatalog::begin_snapshot(bool keep_whole, std::set<layout::DeviceId> down) {
  return database_.write([keep_whole, down = std::move(down)](sql::Connection& db) {
    steps::require_allocation_allowed(db);
    if (keep_whole) db.run("UPDATE cluster SET kept_after = last_ticket WHERE kept_after IS NULL");
    return SnapshotStart{wall_time(), db.number("SELECT last_ticket FROM cluster"), count_changes(db),
                         strongest_scheme(db, down), db.number("SELECT last_snapshot FROM cluster")};
  });
}

Future<> MaintenanceCatalog::add_snapshot(SnapshotStart start, NewBlob blob) {
  return database_.write([start, blob = std::move(blob)](sql::Connection& db) {
    if (db.number("SELECT last_snapshot FROM cluster") != start.follows) throw SnapshotOvertaken();
    steps::add_blob(db, blob);
    const layout::Scheme due = strongest_scheme(db, {});
    if (!blob.scheme.survives_as_much_as(due)) steps::queue_raise(db, blob.id, due);
    db.run("UPDATE cluster SET last_snapshot = last_snapshot + 1, snapshot_at = ?", start.at);
    db.run(
        "INSERT INTO snapshots (number, blob, taken_at, ticket, changes) SELECT last_snapshot, ?, ?, ?, ? FROM cluster",
        blob.id, start.at, start.ticket, start.changes);
  });
}

// Dropping the older ones is no change that calls for another, and the new one does not need their blocks.
Future<> MaintenanceCatalog::settle_snapshot(uint64_t number) {
  return database_.write([number](sql::Connection& db) {
    const uint64_t before = db.number("SELECT last_ticket FROM cluster");
    steps::drop_snapshots_before(db, number);
    const uint64_t after = db.number("SELECT last_ticket FROM cluster");
    db.run(
        "UPDATE snapshots SET settled = 1, changes = changes + ?2 - ?1, ticket = iif(ticket = ?1, ?2, ticket) "
        "WHERE number = ?3",
        before, after, number);
    db.run("UPDATE cluster SET kept_after = max(kept_after, (SELECT ticket FROM snapshots WHERE number = ?))", number);
  });
}

Future<> MaintenanceCatalog::keep_snapshot_whole(bool keep) {
  return database_.write([keep](sql::Connection& db) {
    db.run(
        "UPDATE cluster SET kept_after = iif(? = 1 AND EXISTS (SELECT 1 FROM snapshots), coalesce(kept_after, "
        "last_ticket), NULL)",
        keep);
  });
}

}  // namespace crowfly::gateway
