#include <algorithm>

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/granter.h"
#include "gateway/catalog/quotas.h"
#include "gateway/catalog/steps.h"
#include "layout/stored_form.h"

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

}  // namespace

std::optional<Expiry> steps::expiry_of(sql::Connection& db, const Bucket& bucket, const std::string& key,
                                       const Object& object) {
  return object_expiry(steps::lifecycle_of(db, bucket), key, object.summary.size, object.metadata.tags,
                       object.summary.modified_at);
}

Stored steps::put_object(sql::Connection& db, const Bucket& bucket, const std::string& key, Object object,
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

void steps::rehearse_writing(sql::Connection& db, const Destination& destination) {
  bucket_named(db, destination.bucket);
  quotas::rehearse(db, destination.bucket.id);
  rehearse_counters(db);
  if (destination.upload_id.empty()) {
    find_current(db, destination.bucket.id, destination.key);
  } else {
    rehearse_part(db, destination);
  }
}

Stored steps::commit(sql::Connection& db, const Commit& commit) {
  const Destination& destination = commit.destination;
  const Bucket bucket = find_bucket(db, destination.bucket);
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
    const Upload upload = find_upload(db, bucket.id, destination);
    const Encryption& encryption = commit.metadata.encryption;
    if (encryption.is_on() && !upload.metadata.encryption.is_on()) encrypt_upload(db, bucket.id, upload);
    put_part(db, bucket.id, upload, {destination.part_number, object.row, object.summary});
    return {.summary = object.summary, .encryption = encryption.kind};
  }
  if (const auto* source = std::get_if<SharedBytes>(&commit.content)) object.parts = source->parts;
  object.metadata = commit.metadata;
  return put_object(db, bucket, destination.key, std::move(object), commit.condition);
}

PartRules steps::check_destination(sql::Connection& db, const Destination& destination, const WriteCondition& condition,
                                   const Lock& lock) {
  const Bucket bucket = find_bucket(db, destination.bucket);
  if (!destination.upload_id.empty()) {
    const Upload upload = find_upload(db, bucket.id, destination);
    if (condition.etag_in) {  // For a part, it is about the one that would be replaced.
      const auto old = find_part(db, upload.id, destination.part_number);
      if (!old || !etag_is_in(old->summary.etag, *condition.etag_in)) throw precondition_failed("If-Match");
    }
    return {upload.algorithm, upload.metadata.encryption};
  }
  check_allowed(bucket, destination.key, find_current(db, bucket.id, destination.key), condition, lock);
  return {};
}

void steps::refuse_early(sql::Connection& db, const Commit& commit) {
  if (commit.condition.etag_in || !commit.condition.etag_not_in.empty() || !commit.destination.upload_id.empty()) {
    check_destination(db, commit.destination, commit.condition, commit.metadata.lock);
  }
}

Future<PartRules> ObjectCatalog::check_write(Destination destination, WriteCondition condition, Lock lock,
                                             uint64_t bytes) {
  auto rehearsal = [destination = database_.is_shared() ? destination : Destination(), bytes](sql::Connection& db) {
    steps::rehearse_writing(db, destination);
    rehearse_room_check(db, bytes);
  };
  return database_.look_up(std::move(rehearsal), [destination = std::move(destination),
                                                  condition = std::move(condition), lock, bytes](sql::Connection& db) {
    PartRules rules = steps::check_destination(db, destination, condition, lock);
    const Bucket bucket = steps::find_bucket(db, destination.bucket);
    quotas::Guard(db, bucket.id).foresee(quotas::growth(db, bucket, destination, bytes));
    check_room(db, bucket.pool, bytes);
    return rules;
  });
}

Future<Stored> ObjectCatalog::commit(Commit commit) {
  auto rehearsal = [destination = database_.is_shared() ? commit.destination : Destination()](sql::Connection& db) {
    steps::rehearse_writing(db, destination);
  };
  return database_.write_routine(std::move(rehearsal), [commit = std::move(commit)](sql::Connection& db) {
    const quotas::Guard quota(db, steps::bucket_id(db, commit.destination.bucket));
    steps::refuse_early(db, commit);
    Stored stored = steps::commit(db, commit);
    quota.check();
    return stored;
  });
}

}  // namespace crowfly::gateway
