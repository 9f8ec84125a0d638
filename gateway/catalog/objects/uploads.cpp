#include <fmt/core.h>

#include "gateway/catalog/caches/room.h"
#include "gateway/catalog/objects/object_catalog.h"
#include "gateway/catalog/plain_parts.h"
#include "gateway/catalog/prefetch.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

constexpr size_t kMaxPlainPartsAtOnce = 32;

const sql::Select<layout::RowId(std::string)> kPlainParts{
    {kParts, kPieces, kBlobs},
    sql::with_hints("SELECT p.row FROM parts p {} JOIN pieces s ON s.row = p.row {} JOIN blobs b ON b.id = s.blob "
                    "WHERE p.upload = $1 AND length(b.data_key) = 0",
                    "CROSS", "CROSS")};
const sql::Select<PartRow(std::string, uint32_t, size_t)> kPartsAfter{
    {kParts}, kParts.select() + " WHERE upload = $1 AND number > $2 ORDER BY number LIMIT $3"};

void require_encrypted(sql::Transaction& db, const std::string& upload, const std::vector<Part>& parts) {
  std::set<layout::RowId> rows;
  for (const layout::RowId row : db.rows(kPlainParts, upload)) rows.insert(row);
  std::vector<PlainPart> plain;
  for (const Part& part : parts) {
    if (plain.size() == kMaxPlainPartsAtOnce || !rows.contains(part.row)) continue;
    layout::Layout layout = steps::layout_of(db, part);
    plain.push_back({part, std::move(layout)});
  }
  if (!plain.empty()) throw PartsNotEncrypted(std::move(plain));
}

// Gives the parts' pieces to the object's row, end to end.
void join_parts(sql::Transaction& db, const UploadRow& upload, const std::vector<Part>& parts, Object& object) {
  db.prefetch_rows(kParts, upload.id);
  for (const Part& part : parts) {
    db.prefetch_rows(kPieces, part.row);
    prefetch::cache_entry(db, upload.bucket, part.row);
  }
  db.finish_prefetching();
  uint64_t offset = 0;
  for (const Part& part : parts) {
    const auto stored = db.get(kParts, upload.id, part.number);
    if (!stored || stored->part.row != part.row) {
      throw Error(Code::invalid_part, fmt::format("Part {} was uploaded again meanwhile.", part.number));
    }
    db.erase(kParts, upload.id, part.number);
    caches::drop_entry(db, upload.bucket, part.row);
    for (const PieceRow& piece : db.under(kPieces, part.row)) {
      db.insert(kPieces, {object.row, offset + piece.object_end, piece.length, piece.blob, piece.blob_offset});
    }
    db.erase_under(kPieces, part.row);
    db.insert(kObjectParts,
              {object.row, ++object.parts, part.number, Span{offset, part.summary.size}, part.summary.checksum});
    offset += part.summary.size;
  }
  quotas::count_pending(db, upload.bucket, quotas::less(offset));
}

void drop_part(sql::Transaction& db, layout::BucketId bucket, const PartRow& row) {
  steps::drop_row(db, row.part.row);
  quotas::count_pending(db, bucket, quotas::less(row.part.summary.size));
  db.erase(kParts, row.upload_id, row.part.number);
  caches::drop_entry(db, bucket, row.part.row);
}

struct CompleteUpload {
  Destination to;
  std::vector<Part> parts;
  Summary summary;
  WriteCondition condition;
  const RecentUses& uses;

  void prefetch(sql::Transaction& db) const { prefetch::replacement(db, {to.bucket, to.key}); }

  Stored operator()(sql::Transaction& db) const {
    const BucketRow bucket_row = steps::bucket_row(db, to.bucket);
    const Bucket& bucket = bucket_row.bucket;
    const caches::Room room(db, uses, bucket_row);
    const UploadRow row = steps::find_upload(db, bucket.id, to);
    if (row.metadata.encryption.kind == Encryption::Kind::managed) require_encrypted(db, row.id, parts);
    Object object{steps::new_row(db), kNullVersion, summary, 0, row.id, row.metadata};
    object.summary.modified_at = wall_time();
    join_parts(db, row, parts, object);
    steps::drop_upload(db, bucket.id, to.key, row.id);
    steps::queue_weak_blobs(db, object.row, bucket.scheme);
    Stored stored = steps::put_object(db, bucket, to.key, std::move(object), condition);
    room.make(summary.size);
    return stored;
  }
};

}  // namespace

UploadRow steps::find_upload(sql::Transaction& db, layout::BucketId bucket, const Destination& destination) {
  auto row = db.get(kUploads, bucket, destination.key, destination.upload_id);
  if (row) return *std::move(row);
  throw Error(Code::no_such_upload,
              db.at(kBuckets, bucket).is_cache()
                  ? "The specified upload does not exist; it may have been aborted or completed, or evicted from this "
                    "cache for lack of room."
                  : "The specified upload does not exist; it may have been aborted or completed.",
              {{"UploadId", destination.upload_id}});
}

void steps::put_part(sql::Transaction& db, UploadRow upload, const Part& part, const Encryption& encryption) {
  const auto& checksum = part.summary.checksum;
  if (upload.algorithm != layout::Algorithm{} && (!checksum || checksum->value.algorithm != upload.algorithm)) {
    throw Error(Code::invalid_request,
                fmt::format("The upload was created with {}, so each part needs one.", name(upload.algorithm)));
  }
  if (encryption.is_on() && !upload.metadata.encryption.is_on()) {
    upload.metadata.encryption = {Encryption::Kind::managed, ""};  // From now on.
    db.put(kUploads, upload);
  }
  if (const auto old = db.get(kParts, upload.id, part.number)) drop_part(db, upload.bucket, *old);
  quotas::count_pending(db, upload.bucket, quotas::more(part.summary.size));
  db.insert(kParts, {upload.id, part});
  caches::add_entry(db, {part.row, upload.bucket, 0, part.summary.size, upload.key, upload.id});
}

void steps::drop_upload(sql::Transaction& db, layout::BucketId bucket, const std::string& key, const std::string& id) {
  const std::vector<PartRow> parts = db.under(kParts, id);
  for (const PartRow& row : parts) {
    prefetch::dropping(db, row.part.row);
    prefetch::cache_entry(db, bucket, row.part.row);
  }
  for (const PartRow& row : parts) drop_part(db, bucket, row);
  db.erase(kUploads, bucket, key, id);
  count_other_change(db);
}

Future<Upload> ObjectCatalog::create_upload(BucketName bucket, Upload upload) {
  return database_.write([name = std::move(bucket), asked = std::move(upload)](sql::Transaction& db) {
    const Bucket found = steps::find_bucket(db, name);
    if (asked.metadata.lock.is_set() && !found.has_object_lock) throw bucket_has_no_lock();
    Upload made = asked;
    // The row number makes ids sort in the order that the uploads began, which is how S3 lists them.
    made.id = fmt::format("{:016x}{}", number(steps::new_row(db)), new_blob_id().hex());
    made.initiated_at = wall_time();
    made.expiry = upload_expiry(*steps::lifecycle_of(db, found), made.key, made.initiated_at);
    db.insert(kUploads, {found.id, made.key, made.id, made.initiated_at, made.algorithm.value_or(layout::Algorithm{}),
                         made.composite, made.metadata});
    return made;
  });
}

Future<PartList> ObjectCatalog::list_parts(Destination upload, uint32_t after, size_t limit) {
  return database_.read([upload = std::move(upload), after, limit](sql::Transaction& db) {
    const Bucket bucket = steps::find_bucket(db, upload.bucket);
    PartList list{steps::find_upload(db, bucket.id, upload).upload()};
    list.upload.expiry = upload_expiry(*steps::lifecycle_of(db, bucket), upload.key, list.upload.initiated_at);
    for (PartRow& row : db.rows(kPartsAfter, upload.upload_id, after, limit + 1)) {
      list.truncated = list.parts.size() == limit;
      if (!list.truncated) list.parts.push_back(std::move(row.part));
    }
    return list;
  });
}

Future<Stored> ObjectCatalog::complete_upload(Destination upload, std::vector<Part> parts, Summary summary,
                                              WriteCondition condition) {
  return caches::write(
      database_, uses_,
      CompleteUpload{std::move(upload), std::move(parts), std::move(summary), std::move(condition), uses_});
}

Future<> ObjectCatalog::abort_upload(Destination upload) {
  return database_.write([upload = std::move(upload)](sql::Transaction& db) {
    const layout::BucketId bucket = steps::bucket_id(db, upload.bucket);
    steps::drop_upload(db, bucket, upload.key, steps::find_upload(db, bucket, upload).id);
  });
}

}  // namespace crowfly::gateway
