#include <fmt/core.h>

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/columns.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/plain_parts.h"
#include "gateway/catalog/quotas.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

constexpr size_t kMaxPlainPartsAtOnce = 32;

sql::Query upload_row(sql::Connection& db, layout::BucketId bucket, const Destination& destination) {
  return db.query(
      "SELECT key, id, initiated_at, algorithm, composite, attributes, tags, lock, encryption FROM uploads "
      "WHERE bucket = ? AND key = ? AND id = ?",
      bucket, sql::Bytes{destination.key}, destination.upload_id);
}

void require_encrypted(sql::Connection& db, const std::string& upload, const std::vector<Part>& parts) {
  std::set<layout::RowId> rows;
  for (auto row = db.query("SELECT p.row FROM parts p CROSS JOIN pieces s ON s.row = p.row CROSS JOIN blobs b "
                           "ON b.id = s.blob WHERE p.upload = ? AND length(b.data_key) = 0",
                           upload);
       row.next();) {
    rows.insert(row.number<layout::RowId>(0));
  }
  std::vector<PlainPart> plain;
  for (const Part& part : parts) {
    if (plain.size() == kMaxPlainPartsAtOnce || !rows.contains(part.row)) continue;
    layout::Layout layout = steps::layout_of(db, part);
    plain.push_back({part, std::move(layout)});
  }
  if (!plain.empty()) throw PartsNotEncrypted(std::move(plain));
}

}  // namespace

Upload steps::find_upload(sql::Connection& db, layout::BucketId bucket, const Destination& destination) {
  auto row = upload_row(db, bucket, destination);
  if (!row.next()) {
    throw Error(Code::no_such_upload, "The specified upload does not exist; it may have been aborted or completed.",
                {{"UploadId", destination.upload_id}});
  }
  Upload upload = upload_at(row);
  upload.metadata = metadata_at(row, 5);
  return upload;
}

// A rehearsed answer outlasts the other parts' commits. It outlasts drop_upload() too, but is then never asked for.
std::optional<Part> steps::find_part(sql::Connection& db, const std::string& upload, uint32_t number) {
  auto row = db.query("SELECT row, size, etag, modified_at, checksum FROM parts WHERE upload = ? AND number = ?",
                      upload, number);
  if (!row.next()) return std::nullopt;
  return Part{number, row.number<layout::RowId>(0), summary_at(row, 1)};
}

void steps::rehearse_part(sql::Connection& db, const Destination& destination) {
  upload_row(db, destination.bucket.id, destination);
  find_part(db, destination.upload_id, destination.part_number);
}

void steps::put_part(sql::Connection& db, layout::BucketId bucket, const Upload& upload, const Part& part) {
  const Summary& summary = part.summary;
  if (upload.algorithm && (!summary.checksum || summary.checksum->value.algorithm != *upload.algorithm)) {
    throw Error(Code::invalid_request,
                "The upload was created with " + std::string(name(*upload.algorithm)) + ", so each part needs one.");
  }
  if (const auto old = find_part(db, upload.id, part.number)) {
    drop_row(db, old->row);
    quotas::count_pending(db, bucket, quotas::less(old->summary.size));
    db.run("DELETE FROM parts WHERE upload = ? AND number = ?", upload.id, part.number);
  }
  quotas::count_pending(db, bucket, quotas::more(summary.size));
  db.gather("INSERT INTO parts (upload, number, row, size, etag, modified_at, checksum) VALUES (?, ?, ?, ?, ?, ?, ?)",
            upload.id, part.number, part.row, summary.size, summary.etag, summary.modified_at,
            sql::Bytes{encode_checksum(summary.checksum)});
}

void steps::encrypt_upload(sql::Connection& db, layout::BucketId bucket, const Upload& upload) {
  const std::string encryption = encode_encryption({Encryption::Kind::managed, ""});
  db.run("UPDATE uploads SET encryption = ? WHERE bucket = ? AND key = ? AND id = ?", sql::Bytes{encryption}, bucket,
         sql::Bytes{upload.key}, upload.id);
}

void steps::drop_upload(sql::Connection& db, layout::BucketId bucket, const std::string& key, const std::string& id) {
  for (auto part = db.query("SELECT row FROM parts WHERE upload = ?", id); part.next();) {
    drop_row(db, part.number<layout::RowId>(0));
  }
  quotas::count_pending(db, bucket, quotas::less(db.number("SELECT sum(size) FROM parts WHERE upload = ?", id)));
  db.run("DELETE FROM parts WHERE upload = ?", id);
  db.run("DELETE FROM uploads WHERE bucket = ? AND key = ? AND id = ?", bucket, sql::Bytes{key}, id);
}

Future<Upload> ObjectCatalog::create_upload(BucketName bucket, Upload upload) {
  return database_.write([name = std::move(bucket), upload = std::move(upload)](sql::Connection& db) mutable {
    const Bucket found = steps::find_bucket(db, name);
    const auto& [attributes, tags, lock, encryption] = upload.metadata;
    if (lock.is_set() && !found.has_object_lock) throw bucket_has_no_lock();
    // The row number makes ids sort in the order that the uploads began, which is how S3 lists them.
    upload.id = fmt::format("{:016x}{}", number(steps::new_row(db)), new_blob_id().hex());
    upload.initiated_at = wall_time();
    upload.expiry = upload_expiry(steps::lifecycle_of(db, found), upload.key, upload.initiated_at);
    db.run(
        "INSERT INTO uploads (bucket, key, id, initiated_at, algorithm, composite, attributes, tags, lock, encryption) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        found.id, sql::Bytes{upload.key}, upload.id, upload.initiated_at,
        upload.algorithm.value_or(layout::Algorithm{}), upload.composite, sql::Bytes{encode_fields(attributes)},
        sql::Bytes{encode_fields(tags)}, sql::Bytes{encode_lock(lock)}, sql::Bytes{encode_encryption(encryption)});
    return upload;
  });
}

Future<PartList> ObjectCatalog::list_parts(Destination upload, uint32_t after, size_t limit) {
  return database_.read([upload = std::move(upload), after, limit](sql::Connection& db) {
    const Bucket bucket = steps::find_bucket(db, upload.bucket);
    PartList list{steps::find_upload(db, bucket.id, upload)};
    list.upload.expiry = upload_expiry(steps::lifecycle_of(db, bucket), upload.key, list.upload.initiated_at);
    auto row = db.query(
        "SELECT number, row, size, etag, modified_at, checksum FROM parts WHERE upload = ? AND number > ? "
        "ORDER BY number LIMIT ?",
        upload.upload_id, after, limit + 1);
    while (row.next()) {
      list.truncated = list.parts.size() == limit;
      if (list.truncated) break;
      list.parts.push_back({row.number<uint32_t>(0), row.number<layout::RowId>(1), summary_at(row, 2)});
    }
    return list;
  });
}

Future<Stored> ObjectCatalog::complete_upload(Destination upload, std::vector<Part> parts, Summary summary,
                                              WriteCondition condition) {
  return database_.write_routine([upload = std::move(upload), parts = std::move(parts), summary = std::move(summary),
                                  condition = std::move(condition)](sql::Connection& db) {
    const Bucket bucket = steps::find_bucket(db, upload.bucket);
    const quotas::Guard quota(db, bucket.id);
    Metadata metadata = steps::find_upload(db, bucket.id, upload).metadata;
    if (metadata.encryption.kind == Encryption::Kind::managed) require_encrypted(db, upload.upload_id, parts);
    Object object{steps::new_row(db), kNullVersion, summary, 0, upload.upload_id, std::move(metadata)};
    object.summary.modified_at = wall_time();
    uint64_t offset = 0;
    for (const Part& part : parts) {
      if (!db.presume("DELETE FROM parts WHERE upload = ? AND number = ? AND row = ? RETURNING 1 = 1", upload.upload_id,
                      part.number, part.row)) {
        throw Error(Code::invalid_part, "Part " + std::to_string(part.number) + " was uploaded again meanwhile.");
      }
      db.run("UPDATE pieces SET row = ?, object_end = object_end + ? WHERE row = ?", object.row, offset, part.row);
      db.gather(
          "INSERT INTO object_parts (row, position, number, object_offset, size, checksum) VALUES (?, ?, ?, ?, ?, ?)",
          object.row, ++object.parts, part.number, offset, part.summary.size,
          sql::Bytes{encode_checksum(part.summary.checksum)});
      offset += part.summary.size;
    }
    quotas::count_pending(db, bucket.id, quotas::less(offset));
    steps::drop_upload(db, bucket.id, upload.key, upload.upload_id);
    steps::queue_weak_blobs(db, object.row, bucket.scheme);
    Stored stored = steps::put_object(db, bucket, upload.key, std::move(object), condition);
    quota.check();
    return stored;
  });
}

Future<> ObjectCatalog::abort_upload(Destination upload) {
  return database_.write_routine([upload = std::move(upload)](sql::Connection& db) {
    const layout::BucketId bucket = steps::bucket_id(db, upload.bucket);
    steps::drop_upload(db, bucket, upload.key, steps::find_upload(db, bucket, upload).id);
  });
}

}  // namespace crowfly::gateway
