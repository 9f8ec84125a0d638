// A key's versions. The current one is in `objects`, unless it is a delete marker, and all others are in `history`.

#include <fmt/format.h>

#include "gateway/catalog/caches/eviction.h"
#include "gateway/catalog/objects/object_catalog.h"
#include "gateway/catalog/prefetch.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

using layout::BucketId;
using steps::Version;

const sql::Select<VersionRow(BucketId, sql::Bytes)> kNewestInHistory{
    {kHistory}, kHistory.select() + " WHERE bucket = $1 AND key = $2 ORDER BY row DESC LIMIT 1"};
const sql::Select<VersionRow(BucketId, sql::Bytes)> kNullInHistory{
    {kHistory},
    sql::with_hints(kHistory.select() + " {} WHERE bucket = $1 AND key = $2 AND version = 0",
                    "INDEXED BY null_versions")};

std::optional<Version> as_old(std::optional<VersionRow> row) {
  return row ? std::optional(Version{std::move(row->object), true}) : std::nullopt;
}

std::optional<Version> find_old_version(sql::Transaction& db, BucketId bucket, const std::string& key, VersionId id) {
  if (id == kNullVersion) return as_old(db.first(kNullInHistory, bucket, key));
  auto found = as_old(db.get(kHistory, bucket, key, layout::RowId{static_cast<uint64_t>(id)}));
  return found && found->object.version == id ? std::move(found) : std::nullopt;
}

void tell_of(sql::Transaction& db, ObjectEvent::Kind kind, BucketId bucket, const std::string& key,
             const Object& object) {
  steps::add_event(db, {kind, bucket, key, object.version, object.row, object.summary.etag.empty()});
}

void unlist(sql::Transaction& db, BucketId bucket, const std::string& key, const Version& version) {
  version.in_history ? db.erase(kHistory, bucket, key, version.object.row) : db.erase(kObjects, bucket, key);
}

void destroy(sql::Transaction& db, BucketId bucket, const std::string& key, const Version& version,
             ObjectEvent::Kind kind = ObjectEvent::Kind::deleted) {
  unlist(db, bucket, key, version);
  tell_of(db, kind, bucket, key, version.object);
  if (version.is_marker()) return steps::count_other_change(db);
  quotas::count_stored(db, bucket, quotas::less(version.object.summary.size, 1));
  caches::drop_entry(db, bucket, version.object.row);
  steps::drop_row(db, version.object.row);
}

// Clears the way for a new version or marker, and gives it its id.
void supersede(sql::Transaction& db, const Bucket& bucket, const std::string& key,
               const std::optional<Version>& current, Object& successor) {
  successor.version = bucket.versioning == Versioning::enabled ? VersionId{number(successor.row)} : kNullVersion;
  // No lock can stand in the way: a bucket with object lock cannot be suspended.
  if (bucket.versioning == Versioning::suspended) {
    if (const auto old = find_old_version(db, bucket.id, key, kNullVersion)) destroy(db, bucket.id, key, *old);
  }
  if (current && current->object.version == successor.version) {
    destroy(db, bucket.id, key, *current, ObjectEvent::Kind::replaced);
  } else if (current) {
    unlist(db, bucket.id, key, *current);
    db.insert(kHistory, {bucket.id, key, current->object});
    tell_of(db, ObjectEvent::Kind::replaced, bucket.id, key, current->object);
  }
  tell_of(db, ObjectEvent::Kind::created, bucket.id, key, successor);
}

std::optional<Error> refusal_by_condition(sql::Transaction& db, BucketId bucket, const Deletion& deletion) {
  if (!deletion.etag_in) return std::nullopt;
  const auto current = steps::find_version(db, bucket, deletion.key, std::nullopt);
  if (!current) return no_such_key(deletion.key);
  if (!current->is_marker() && etag_is_in(current->object.summary.etag, *deletion.etag_in)) return std::nullopt;
  return precondition_failed("If-Match");
}

// A refusal changes nothing.
Deleted delete_one(sql::Transaction& db, const Bucket& bucket, const Deletion& deletion, bool bypass_governance) {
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

// It stops early if the transaction fills up, as it does with objects of many parts.
struct DeleteObjects {
  BucketName bucket;
  std::shared_ptr<const std::vector<Deletion>> all;
  bool bypass_governance = false;
  size_t done = 0;

  std::span<const Deletion> rest() const { return std::span(*all).subspan(done); }
  size_t keys() const { return rest().size(); }

  void prefetch(sql::Transaction& db) const {
    for (const Deletion& deletion : rest()) {
      const Destination object{bucket, deletion.key};
      deletion.version ? prefetch::version(db, object, *deletion.version) : prefetch::replacement(db, object);
    }
  }

  std::vector<Deleted> operator()(sql::Transaction& db) const {
    const Bucket found = steps::find_bucket(db, bucket);
    std::vector<Deleted> results;
    for (const Deletion& deletion : rest()) {
      results.push_back(delete_one(db, found, deletion, bypass_governance));
      if (db.is_full()) break;
    }
    return results;
  }
};

Task<std::vector<Deleted>> delete_all(Database& database, DeleteObjects deleting) {
  std::vector<Deleted> results;
  do {
    auto written = database.write(deleting, Job::Priority::deletion);
    std::vector<Deleted> some = co_await written;
    deleting.done += some.size();
    std::ranges::move(some, std::back_inserter(results));
  } while (deleting.keys() > 0);
  co_return results;
}

}  // namespace

std::optional<Version> steps::find_current(sql::Transaction& db, BucketId bucket, const std::string& key) {
  auto row = db.get(kObjects, bucket, key);
  return row ? std::optional(Version{std::move(row->object)}) : std::nullopt;
}

std::optional<Version> steps::find_version(sql::Transaction& db, BucketId bucket, const std::string& key,
                                           std::optional<VersionId> id) {
  auto current = find_current(db, bucket, key);
  if (current && (!id || current->object.version == *id)) return current;
  return id ? find_old_version(db, bucket, key, *id) : as_old(db.first(kNewestInHistory, bucket, key));
}

Version steps::require_version(sql::Transaction& db, BucketId bucket, const ObjectName& name) {
  auto found = find_version(db, bucket, name.key, name.version);
  if (!found && name.version) throw no_such_version(name.key, to_text(*name.version));
  if (!found) throw no_such_key(name.key);
  if (found->is_marker()) throw FoundDeleteMarker(name, found->object);
  return std::move(*found);
}

VersionId steps::add_version(sql::Transaction& db, const Bucket& bucket, const std::string& key, Object object,
                             const std::optional<Version>& current) {
  supersede(db, bucket, key, current, object);
  quotas::count_stored(db, bucket.id, quotas::more(object.summary.size, 1));
  caches::add_entry(db, {.row = object.row, .bucket = bucket.id, .size = object.summary.size, .key = key});
  const VersionId id = object.version;
  db.insert(kObjects, {bucket.id, key, std::move(object)});
  return id;
}

std::optional<VersionId> steps::delete_current(sql::Transaction& db, const Bucket& bucket, const std::string& key,
                                               WallTime now) {
  const auto current = find_current(db, bucket.id, key);
  if (bucket.versioning == Versioning::never) {
    if (current) destroy(db, bucket.id, key, *current);
    return std::nullopt;
  }
  Object marker;
  marker.row = new_row(db);
  marker.summary.modified_at = now;
  supersede(db, bucket, key, current, marker);
  db.insert(kHistory, {bucket.id, key, marker});
  return marker.version;
}

void steps::detach_current(sql::Transaction& db, BucketId bucket, const std::string& key, const Object& current) {
  db.erase(kObjects, bucket, key);
  tell_of(db, ObjectEvent::Kind::deleted, bucket, key, current);
  quotas::count_stored(db, bucket, quotas::less(current.summary.size, 1));
  caches::drop_entry(db, bucket, current.row);
}

void steps::delete_version(sql::Transaction& db, BucketId bucket, const std::string& key, const Version& version) {
  destroy(db, bucket, key, version);
  const auto newest = find_version(db, bucket, key, std::nullopt);
  if (!newest || !newest->in_history || newest->is_marker()) return;
  unlist(db, bucket, key, *newest);
  db.insert(kObjects, {bucket, key, newest->object});
  if (const BucketRow row = db.at(kBuckets, bucket); row.is_raised)
    queue_weak_blobs(db, newest->object.row, row.bucket.scheme);
}

// Each database must be asked in its own way, or it would sort the rest of the bucket to find the first. PostgreSQL
// does not see that rows of one key are in the order of their keys.
sql::Sql steps::merge_versions(const std::vector<std::string>& scans) {
  constexpr std::string_view kOrder = " ORDER BY key, row DESC";
  std::vector<std::string> for_sqlite;
  std::vector<std::string> for_postgres;
  for (const std::string& scan : scans) {
    for_sqlite.push_back(fmt::format(fmt::runtime(scan), "= $2"));
    for_postgres.push_back(fmt::format("({}{})", fmt::format(fmt::runtime(scan), "BETWEEN $2 AND $2"), kOrder));
  }
  return {fmt::format("{}{}", fmt::join(for_sqlite, " UNION ALL "), kOrder),
          fmt::format("SELECT * FROM ({}) AS merged{}", fmt::join(for_postgres, " UNION ALL "), kOrder)};
}

Future<std::vector<Deleted>> ObjectCatalog::delete_objects(BucketName bucket, std::vector<Deletion> deletions,
                                                           bool bypass_governance) {
  auto all = std::make_shared<std::vector<Deletion>>(std::move(deletions));
  return start(delete_all(database_, {std::move(bucket), std::move(all), bypass_governance}));
}

}  // namespace crowfly::gateway
