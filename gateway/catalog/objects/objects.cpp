#include <algorithm>

#include "gateway/catalog/caches/room.h"
#include "gateway/catalog/objects/object_catalog.h"
#include "gateway/catalog/prefetch.h"
#include "gateway/catalog/space/allocator.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

void check_allowed(const Bucket& bucket, const std::string& key, const std::optional<steps::Version>& current,
                   const WriteCondition& condition, const Lock& lock) {
  if (lock.is_set() && !bucket.has_object_lock) throw bucket_has_no_lock();
  if (current && etag_is_in(current->object.summary.etag, condition.etag_not_in)) {
    throw precondition_failed("If-None-Match");
  }
  if (!condition.etag_in) return;
  if (!current) throw no_such_key(key);
  if (!etag_is_in(current->object.summary.etag, *condition.etag_in)) throw precondition_failed("If-Match");
}

struct CheckWrite {
  Destination destination;
  WriteCondition condition;
  Lock lock;
  uint64_t bytes = 0;

  void prefetch(sql::Transaction& db) const {
    prefetch::destination(db, destination);
    if (bytes >= kLeastBytesChecked) prefetch::allocation(db);
  }

  PartRules operator()(sql::Transaction& db) const {
    PartRules rules = steps::check_destination(db, destination, condition, lock);
    const BucketRow row = steps::bucket_row(db, destination.bucket);
    const Bucket& bucket = row.bucket;
    const quotas::Guard quota(db, bucket.id);
    const uint64_t kept = condition.append ? condition.append->offset : 0;
    caches::require_fits(row, kept + bytes);
    if (quota.is_limited()) quota.foresee(quotas::growth(db, bucket, destination, kept + bytes));
    check_room(db, bucket, bytes);
    return rules;
  }
};

struct CommitObject {
  Commit commit;
  const RecentUses& uses;

  void prefetch(sql::Transaction& db) const {
    prefetch::commit(db, commit);
    const auto* blob = std::get_if<NewBlob>(&commit.content);
    if (blob == nullptr) return;
    const extents::Extents written = extents::of(blob->segments);
    extents::prefetch(db, written);
    for (const layout::Extent& extent : written) db.prefetch_rows(kDevices, extent.device);
  }

  Stored operator()(sql::Transaction& db) const {
    const caches::Room room(db, uses, steps::bucket_row(db, commit.destination.bucket));
    Stored stored = steps::commit(db, commit);
    room.make(stored.summary.size, commit.destination.upload_id);
    return stored;
  }
};

}  // namespace

std::optional<Expiry> steps::expiry_of(sql::Transaction& db, const Bucket& bucket, const std::string& key,
                                       const Object& object) {
  return object_expiry(*lifecycle_of(db, bucket), key, object.summary.size, object.metadata.tags,
                       object.summary.modified_at);
}

Stored steps::put_object(sql::Transaction& db, const Bucket& bucket, const std::string& key, Object object,
                         const WriteCondition& condition) {
  const auto current = find_current(db, bucket.id, key);
  Lock& lock = object.metadata.lock;
  check_allowed(bucket, key, current, condition, lock);
  if (!lock.retention && bucket.default_retention) {
    lock.retention = bucket.default_retention->starting(object.summary.modified_at);
  }
  const VersionId version = add_version(db, bucket, key, object, current);
  return {object.summary, version, expiry_of(db, bucket, key, object), object.metadata.encryption.kind};
}

Stored steps::commit(sql::Transaction& db, const Commit& commit) {
  const Destination& destination = commit.destination;
  const Bucket bucket = find_bucket(db, destination.bucket);
  const WriteCondition& condition = commit.condition;
  if (condition.etag_in || !condition.etag_not_in.empty() || condition.append || !destination.upload_id.empty()) {
    check_destination(db, destination, condition, commit.metadata.lock);
  }
  // The new references come before the old ones go, for a copy onto itself.
  Object object{store_content(db, commit), kNullVersion, commit.summary};
  object.summary.modified_at = wall_time();
  if (const auto* blob = std::get_if<NewBlob>(&commit.content)) {
    if (blob->pool != bucket.pool)
      throw Error(Code::service_unavailable, "The bucket was made anew during the write; try again.");
    if (!blob->scheme.survives_as_much_as(bucket.scheme)) queue_weak_blobs(db, object.row, bucket.scheme);
  } else if (auto weak = weak_blobs(db, object.row, bucket.scheme); !weak.empty()) {
    // A copy that would be refused anyway is not worth protecting its source for.
    check_destination(db, destination, commit.condition, commit.metadata.lock);
    throw SourceTooWeak(std::move(weak), bucket.scheme);
  }
  if (!destination.upload_id.empty()) {
    const Encryption& encryption = commit.metadata.encryption;
    put_part(db, find_upload(db, bucket.id, destination), {destination.part_number, object.row, object.summary},
             encryption);
    return {.summary = object.summary, .encryption = encryption.kind};
  }
  if (const auto* source = std::get_if<SharedBytes>(&commit.content)) object.parts = source->parts;
  object.metadata = commit.metadata;
  if (const auto current = condition.append ? find_current(db, bucket.id, destination.key) : std::nullopt)
    prepend_current(db, bucket, current->object, object);
  return put_object(db, bucket, destination.key, std::move(object), commit.condition);
}

PartRules steps::check_destination(sql::Transaction& db, const Destination& destination,
                                   const WriteCondition& condition, const Lock& lock) {
  const Bucket bucket = find_bucket(db, destination.bucket);
  if (!destination.upload_id.empty()) {
    const Upload upload = find_upload(db, bucket.id, destination).upload();
    if (condition.etag_in) {  // For a part, it is about the one that would be replaced.
      const auto old = db.get(kParts, upload.id, destination.part_number);
      if (!old || !etag_is_in(old->part.summary.etag, *condition.etag_in)) throw precondition_failed("If-Match");
    }
    return {upload.algorithm, upload.metadata.encryption};
  }
  const auto current = find_current(db, bucket.id, destination.key);
  if (condition.append && current) condition.append->check(current->object);
  check_allowed(bucket, destination.key, current, condition, lock);
  if (condition.append) check_append(db, destination.key, current, condition.append->offset);
  return {};
}

Future<PartRules> ObjectCatalog::check_write(Destination destination, WriteCondition condition, Lock lock,
                                             uint64_t bytes) {
  return database_.look_up(CheckWrite{std::move(destination), std::move(condition), lock, bytes});
}

Future<Stored> ObjectCatalog::commit(Commit commit) {
  return caches::write(database_, uses_, CommitObject{std::move(commit), uses_});
}

}  // namespace crowfly::gateway
