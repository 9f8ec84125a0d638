// A key's versions. The current one is in `objects`, unless it is a delete marker, and all others are in `history`.

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/columns.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/quotas.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

using layout::BucketId;
using steps::Version;

std::optional<Version> version_in(sql::Query& row, bool in_history) {
  if (!row.next()) return std::nullopt;
  return Version{Object{row.number<layout::RowId>(0), row.number<VersionId>(1), summary_at(row, 2),
                        row.number<uint32_t>(6), row.string(7), metadata_at(row, 8)},
                 in_history};
}

// The newest up to that row.
std::optional<Version> find_in_history(sql::Connection& db, BucketId bucket, const std::string& key,
                                       uint64_t last_row = INT64_MAX) {
  auto row = db.query(
      "SELECT row, version, size, etag, modified_at, checksum, parts, upload, attributes, tags, lock, encryption FROM "
      "history "
      "WHERE bucket = ? AND key = ? AND row <= ? ORDER BY row DESC LIMIT 1",
      bucket, sql::Bytes{key}, last_row);
  return version_in(row, true);
}

std::optional<Version> find_old_version(sql::Connection& db, BucketId bucket, const std::string& key, VersionId id) {
  const uint64_t row =
      id != kNullVersion
          ? static_cast<uint64_t>(id)
          : db.number("SELECT row FROM history INDEXED BY null_versions WHERE bucket = ? AND key = ? AND version = 0",
                      bucket, sql::Bytes{key});
  auto found = find_in_history(db, bucket, key, row);
  return found && found->object.version == id ? std::move(found) : std::nullopt;
}

void unlist(sql::Connection& db, BucketId bucket, const std::string& key, const Version& version) {
  if (version.in_history) {
    db.run("DELETE FROM history WHERE bucket = ? AND key = ? AND row = ?", bucket, sql::Bytes{key}, version.object.row);
  } else {
    db.gather("DELETE FROM objects WHERE bucket = ? AND key = ? AND version = ?", bucket, sql::Bytes{key},
              version.object.version);
  }
}

void destroy(sql::Connection& db, BucketId bucket, const std::string& key, const Version& version) {
  unlist(db, bucket, key, version);
  if (version.is_marker()) return;
  quotas::count_stored(db, bucket, quotas::less(version.object.summary.size, 1));
  steps::add_to_feed(db, bucket, version.object.row);
  steps::drop_row(db, version.object.row);
}

// Clears the way for a new version with that row, and returns its id.
VersionId supersede(sql::Connection& db, const Bucket& bucket, const std::string& key,
                    const std::optional<Version>& current, layout::RowId row) {
  const VersionId id = bucket.versioning == Versioning::enabled ? VersionId{number(row)} : kNullVersion;
  if (current && current->object.version == id) {
    destroy(db, bucket.id, key, *current);
  } else if (current) {
    db.run(
        "INSERT INTO history (bucket, key, row, version, size, etag, modified_at, checksum, parts, upload, attributes, "
        "tags, lock, encryption) SELECT bucket, key, row, version, size, etag, modified_at, checksum, parts, upload, "
        "attributes, "
        "tags, lock, encryption FROM objects WHERE bucket = ? AND key = ?",
        bucket.id, sql::Bytes{key});
    unlist(db, bucket.id, key, *current);
    steps::add_to_feed(db, bucket.id, current->object.row);
  }
  // No lock can stand in the way: a bucket with object lock cannot be suspended.
  if (bucket.versioning == Versioning::suspended) {
    if (const auto old = find_old_version(db, bucket.id, key, kNullVersion)) destroy(db, bucket.id, key, *old);
  }
  return id;
}

std::optional<Error> refusal_by_condition(sql::Connection& db, BucketId bucket, const Deletion& deletion) {
  if (!deletion.etag_in) return std::nullopt;
  const auto current = steps::find_version(db, bucket, deletion.key, std::nullopt);
  if (!current) return no_such_key(deletion.key);
  if (!current->is_marker() && etag_is_in(current->object.summary.etag, *deletion.etag_in)) return std::nullopt;
  return precondition_failed("If-Match");
}

// A refusal changes nothing.
Deleted delete_one(sql::Connection& db, const Bucket& bucket, const Deletion& deletion, bool bypass_governance) {
  Deleted deleted{deletion.version, false, refusal_by_condition(db, bucket.id, deletion)};
  if (deleted.refusal) return deleted;
  if (!deletion.version) {
    deleted.version = steps::delete_current(db, bucket, deletion.key, wall_time());
    deleted.is_marker = deleted.version.has_value();
  } else if (const auto version = steps::find_version(db, bucket.id, deletion.key, deletion.version)) {
    deleted.is_marker = version->is_marker();
    if (deletion.etag_in && !etag_is_in(version->object.summary.etag, *deletion.etag_in)) {
      deleted.refusal = precondition_failed("If-Match");
    } else if (version->object.metadata.lock.allows_deletion(wall_time(), bypass_governance)) {
      steps::delete_version(db, bucket.id, deletion.key, *version);
    } else {
      deleted.refusal = object_is_locked();
    }
  }
  return deleted;
}

}  // namespace

std::optional<Version> steps::find_current(sql::Connection& db, BucketId bucket, const std::string& key) {
  auto row = db.query(
      "SELECT row, version, size, etag, modified_at, checksum, parts, upload, attributes, tags, lock, encryption FROM "
      "objects "
      "WHERE bucket = ? AND key = ?",
      bucket, sql::Bytes{key});
  return version_in(row, false);
}

void steps::rehearse_changing(sql::Connection& db, const Bucket& bucket, const std::vector<const std::string*>& keys) {
  bool is_rehearsed = false;
  db.rehearse([&] {
    is_rehearsed = true;
    for (const std::string* key : keys) find_current(db, bucket.id, *key);
  });
  if (!is_rehearsed || bucket.versioning == Versioning::enabled) return;
  std::vector<layout::RowId> rows;
  for (const std::string* key : keys) {
    if (const auto current = find_current(db, bucket.id, *key)) rows.push_back(current->object.row);
  }
  db.rehearse([&] {
    for (const layout::RowId row : rows) rehearse_dropping(db, row);
  });
}

std::optional<Version> steps::find_version(sql::Connection& db, BucketId bucket, const std::string& key,
                                           std::optional<VersionId> id) {
  auto current = find_current(db, bucket, key);
  if (current && (!id || current->object.version == *id)) return current;
  return id ? find_old_version(db, bucket, key, *id) : find_in_history(db, bucket, key);
}

Version steps::require_version(sql::Connection& db, BucketId bucket, const ObjectName& name) {
  auto found = find_version(db, bucket, name.key, name.version);
  if (!found && name.version) throw no_such_version(name.key, to_text(*name.version));
  if (!found) throw no_such_key(name.key);
  if (found->is_marker()) throw FoundDeleteMarker(name, found->object);
  return std::move(*found);
}

VersionId steps::add_version(sql::Connection& db, const Bucket& bucket, const std::string& key, const Object& object,
                             const std::optional<Version>& current) {
  const VersionId id = supersede(db, bucket, key, current, object.row);
  const auto& [attributes, tags, lock, encryption] = object.metadata;
  const Summary& summary = object.summary;
  db.gather(
      "INSERT INTO objects (bucket, key, row, version, size, etag, modified_at, checksum, parts, upload, attributes, "
      "tags, lock, encryption) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      bucket.id, sql::Bytes{key}, object.row, id, summary.size, summary.etag, summary.modified_at,
      sql::Bytes{encode_checksum(summary.checksum)}, object.parts, object.upload_id,
      sql::Bytes{encode_fields(attributes)}, sql::Bytes{encode_fields(tags)}, sql::Bytes{encode_lock(lock)},
      sql::Bytes{encode_encryption(encryption)});
  quotas::count_stored(db, bucket.id, quotas::more(summary.size, 1));
  return id;
}

std::optional<VersionId> steps::delete_current(sql::Connection& db, const Bucket& bucket, const std::string& key,
                                               WallTime now) {
  const auto current = find_current(db, bucket.id, key);
  if (bucket.versioning == Versioning::never) {
    if (current) destroy(db, bucket.id, key, *current);
    return std::nullopt;
  }
  const layout::RowId row = new_row(db);
  const VersionId id = supersede(db, bucket, key, current, row);
  db.run(
      "INSERT INTO history (bucket, key, row, version, size, etag, modified_at, checksum, parts, upload, attributes, "
      "tags, lock) VALUES (?, ?, ?, ?, 0, '', ?, x'', 0, '', x'', x'', x'')",
      bucket.id, sql::Bytes{key}, row, id, now);
  return id;
}

void steps::delete_version(sql::Connection& db, BucketId bucket, const std::string& key, const Version& version) {
  destroy(db, bucket, key, version);
  const auto newest = find_version(db, bucket, key, std::nullopt);
  if (!newest || !newest->in_history || newest->is_marker()) return;
  db.run(
      "INSERT INTO objects (bucket, key, row, version, size, etag, modified_at, checksum, parts, upload, attributes, "
      "tags, lock, encryption) SELECT bucket, key, row, version, size, etag, modified_at, checksum, parts, upload, "
      "attributes, "
      "tags, lock, encryption FROM history WHERE bucket = ? AND key = ? AND row = ?",
      bucket, sql::Bytes{key}, newest->object.row);
  unlist(db, bucket, key, *newest);
  if (auto row = db.query("SELECT scheme FROM buckets WHERE id = ? AND raised = 1", bucket); row.next()) {
    queue_weak_blobs(db, newest->object.row, decode_scheme(row.view(0)));
  }
}

Future<std::vector<Deleted>> ObjectCatalog::delete_objects(BucketName bucket, std::vector<Deletion> deletions,
                                                           bool bypass_governance) {
  auto rehearsal = [first = Destination{bucket, deletions.empty() ? "" : deletions.front().key}](sql::Connection& db) {
    steps::rehearse_writing(db, first);
  };
  return database_.write_routine(std::move(rehearsal), [name = std::move(bucket), deletions = std::move(deletions),
                                                        bypass_governance](sql::Connection& db) {
    const Bucket found = steps::find_bucket(db, name);
    std::vector<const std::string*> keys;
    keys.reserve(deletions.size());
    for (const Deletion& deletion : deletions) keys.push_back(&deletion.key);
    steps::rehearse_changing(db, found, keys);
    std::vector<Deleted> results;
    results.reserve(deletions.size());
    for (const Deletion& deletion : deletions) {
      results.push_back(delete_one(db, found, deletion, bypass_governance));
    }
    return results;
  });
}

}  // namespace crowfly::gateway
