#include "gateway/catalog/prefetch.h"

#include "gateway/catalog/space/extents.h"
#include "gateway/catalog/steps.h"
#include "layout/stored_form.h"

namespace crowfly::gateway {
namespace {

// Only PostgreSQL is asked these.
const sql::Lookup<TenantRow(layout::BucketId)> kOwnerAndParent{
    {kBuckets, kTenants},
    kTenants.select("t") +
        " WHERE t.id = ANY ((SELECT ARRAY[o.id, o.parent] FROM buckets b "
        "JOIN tenants o ON o.id = b.tenant WHERE b.id = $1)::bigint[])"};
const sql::Lookup<BlobRow(layout::RowId)> kBlobsOfRow{
    {kBlobs, kPieces}, sql::with_batch_form(kBlobs.select("b") + " JOIN pieces ON blob = b.id WHERE row = {0}")};

void dropping_object(sql::Transaction& db, const Object& object) {
  if (db.has_room_for_parts(object.parts)) prefetch::dropping(db, object.row);
}

}  // namespace

void prefetch::destination(sql::Transaction& db, const Destination& destination) {
  const layout::BucketId bucket = destination.bucket.id;
  db.prefetch_rows(kBuckets, bucket);
  db.prefetch_rows_by(kTenants, kOwnerAndParent, bucket);
  db.prefetch_rows(kBucketSettings, bucket, steps::kLifecycleSetting);
  if (destination.upload_id.empty()) {
    db.prefetch_rows(kObjects, bucket, destination.key);
    return;
  }
  db.prefetch_rows(kUploads, bucket, destination.key, destination.upload_id);
  db.prefetch_rows(kParts, destination.upload_id, destination.part_number);
}

void prefetch::replacement(sql::Transaction& db, const Destination& destination) {
  prefetch::destination(db, destination);
  db.then([&db, destination] {
    const auto bucket = db.get(kBuckets, destination.bucket.id);
    if (!destination.upload_id.empty()) {
      const auto old = db.get(kParts, destination.upload_id, destination.part_number);
      if (!old) return;
      dropping(db, old->part.row);
      cache_entry(db, destination.bucket.id, old->part.row);
    } else if (bucket && bucket->bucket.versioning != Versioning::enabled) {
      const auto old = db.get(kObjects, destination.bucket.id, destination.key);
      if (!old) return;
      dropping_object(db, old->object);
      cache_entry(db, destination.bucket.id, old->object.row);
    }
  });
}

void prefetch::commit(sql::Transaction& db, const Commit& commit) {
  if (!commit.condition.append) return replacement(db, commit.destination);
  destination(db, commit.destination);
  db.then([&db, to = commit.destination] {
    const auto current = db.get(kObjects, to.bucket.id, to.key);
    if (!current || !db.has_room_for_parts(current->object.parts)) return;
    db.prefetch_rows(kPieces, current->object.row);
    db.prefetch_rows(kObjectParts, current->object.row);
  });
}

void prefetch::version(sql::Transaction& db, const Destination& object, VersionId version) {
  const layout::RowId row{static_cast<uint64_t>(version)};
  destination(db, object);
  db.prefetch_rows(kHistory, object.bucket.id, object.key, row);
  db.then([&db, object, version, row] {
    const auto current = db.get(kObjects, object.bucket.id, object.key);
    if (current && current->object.version == version) return dropping_object(db, current->object);
    if (const auto old = db.get(kHistory, object.bucket.id, object.key, row)) dropping_object(db, old->object);
  });
}

bool prefetch::sharing(sql::Transaction& db, layout::RowId row) {
  if (!db.prefetch_rows(kPieces, row)) return false;
  db.prefetch_rows(kObjectParts, row);
  db.prefetch_rows_by(kBlobs, kBlobsOfRow, row);
  return true;
}

void prefetch::dropping(sql::Transaction& db, layout::RowId row) {
  if (!sharing(db, row)) return;
  db.then([&db, row] {
    for (const PieceRow& piece : db.under(kPieces, row)) {
      if (!db.prefetch_rows(kRepairs, piece.blob)) continue;  // Copies share their blobs.
      if (const auto blob = db.get(kBlobs, piece.blob))
        extents::prefetch(db, extents::of(layout::decode_placement(blob->placement)));
    }
  });
}

void prefetch::cache_entry(sql::Transaction& db, layout::BucketId bucket, layout::RowId row) {
  if (!db.is_shared()) return;
  if (const auto found = db.get(kBuckets, bucket); found && found->is_cache()) db.prefetch_rows(kCacheEntries, row);
}

void prefetch::allocation(sql::Transaction& db) {
  db.prefetch_rows(kDevices);
  db.prefetch_rows(kPools);
  db.prefetch_rows(kJournal);
}

void prefetch::reservation(sql::Transaction& db, const ReservationId& id) {
  db.prefetch_rows(kReservations, id);
  db.prefetch_rows(kControllers, id);
}

}  // namespace crowfly::gateway
