#include <algorithm>

#include "gateway/catalog/batch_packer.h"
#include "gateway/catalog/catalog.h"
#include "gateway/catalog/columns.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/haste.h"
#include "gateway/catalog/quotas.h"
#include "gateway/catalog/recent_lookups.h"
#include "gateway/catalog/steps.h"
#include "layout/stored_form.h"

namespace crowfly::gateway {
namespace {

constexpr uint64_t kMaxHastyObjectBytes = uint64_t{2} << 30;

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

std::optional<Expiry> expiry_of(sql::Connection& db, const Bucket& bucket, const std::string& key,
                                const Object& object) {
  return object_expiry(steps::lifecycle_of(db, bucket), key, object.summary.size, object.metadata.tags,
                       object.summary.modified_at);
}

Resolved find_object(sql::Connection& db, const ObjectName& name) {
  Resolved resolved{steps::find_bucket(db, name.bucket), db.number("SELECT feed FROM cluster")};
  steps::Version version = steps::require_version(db, resolved.bucket.id, name);
  if (!version.in_history) resolved.expiry = expiry_of(db, resolved.bucket, name.key, version.object);
  resolved.object = std::move(version.object);
  resolved.layout.size = resolved.object.summary.size;
  return resolved;
}

// A copy that changes the object's algorithm keeps its source's parts, whose checksums are then of another.
std::optional<ObjectChecksum> part_checksum(const Object& object, std::string_view stored) {
  auto checksum = decode_checksum(stored);
  const auto& whole = object.summary.checksum;
  if (checksum && whole && checksum->value.algorithm != whole->value.algorithm) checksum.reset();
  return checksum;
}

void select_span(sql::Connection& db, const Selection& selection, Resolved& resolved) {
  using Kind = Selection::Kind;
  const Object& object = resolved.object;
  const uint64_t size = object.summary.size;
  if (selection.kind == Kind::part && object.parts > 0) {
    auto row = db.query("SELECT object_offset, size, checksum FROM object_parts WHERE row = ? AND position = ?",
                        object.row, selection.first);
    if (!row.next()) return;
    resolved.span = {row.number(0), row.number(1)};
    resolved.span_checksum = part_checksum(object, row.view(2));
  } else if (selection.kind == Kind::all || (selection.kind == Kind::part && selection.first == 1)) {
    resolved.span = {0, size};
    resolved.span_checksum = object.summary.checksum;
  } else if (selection.kind == Kind::range && selection.first < size) {
    resolved.span = {selection.first, std::min(selection.last, size - 1) - selection.first + 1};
  } else if (selection.kind == Kind::suffix && selection.first > 0) {
    resolved.span = {size - std::min(size, selection.first), std::min(size, selection.first)};
  }
}

layout::Layout load_layout(sql::Connection& db, const Object& object, Span span,
                           std::vector<std::string>& sealed_keys) {
  layout::Layout loaded{object.summary.size};
  auto row = db.query(
      "SELECT object_end, length, blob, blob_offset, generation, placement, data_key FROM pieces JOIN blobs ON id = "
      "blob "
      "WHERE row = ? AND object_end > ? ORDER BY object_end",
      object.row, span.offset);
  for (uint64_t at = span.offset, end = at + span.length; at < end; at = loaded.pieces.back().object_end()) {
    if (!row.next() || row.number(0) - row.number(1) > at) {
      throw Error(Code::internal_error, "The catalog has lost part of row " + std::to_string(number(object.row)) + ".");
    }
    const uint64_t left = row.number(0) - at;
    layout::Piece piece{
        at, std::min(left, end - at), {row.id<layout::BlobId>(2), row.number(4)}, row.number(3) + row.number(1) - left};
    const auto segments = layout::decode_placement(row.view(5));
    const auto needed = layout::touching(segments, piece.blob_offset, piece.length);
    piece.segments.assign(needed.begin(), needed.end());
    loaded.pieces.push_back(std::move(piece));
    if (object.metadata.encryption.is_on()) sealed_keys.push_back(row.string(6));
  }
  layout::validate(loaded);
  return loaded;
}

}  // namespace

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
    put_part(db, bucket.id, upload, {destination.part_number, object.row, object.summary});
    return {.summary = object.summary, .encryption = upload.metadata.encryption.kind};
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
    return {upload.algorithm, upload.metadata.encryption};
  }
  check_allowed(bucket, destination.key, find_current(db, bucket.id, destination.key), condition, lock);
  return {};
}

Future<Resolved> Catalog::resolve(ObjectName name, Selection selection, bool with_layout) {
  RecentLookups::Question question{std::move(name), selection, with_layout};
  const std::optional<uint64_t> era = database_->era();
  if (auto known = era ? recent_->find(question, *era) : std::nullopt) {
    Future<Resolved> answered;
    answered.settle().return_value(std::move(*known));
    return answered;
  }
  return database_->look_up([this, era, question = std::move(question)](sql::Connection& db) {
    Resolved resolved = find_object(db, question.name);
    if (question.with_layout && resolved.layout.size > kMaxHastyObjectBytes && sql::Haste::is_on()) {
      throw Error(Code::internal_error, "The layout is too long to load on a network thread.");
    }
    select_span(db, question.selection, resolved);
    if (question.with_layout && resolved.span)
      resolved.layout = load_layout(db, resolved.object, *resolved.span, resolved.sealed_keys);
    if (era) recent_->add(question, *era, resolved);
    return resolved;
  });
}

Future<layout::BatchReply> Catalog::resolve_batch(BucketName bucket, std::vector<std::string> keys,
                                                  BatchFilter filter) {
  return database_->read(
      [bucket = std::move(bucket), keys = std::move(keys), filter = std::move(filter)](sql::Connection& db) {
        BatchPacker packer(db, bucket, filter);
        for (const std::string& key : keys) {
          auto row = db.query(
              "SELECT key, size, etag, modified_at, version, row, tags, encryption FROM objects WHERE bucket = ? AND "
              "key = ?",
              packer.bucket_id(), sql::Bytes{key});
          if (row.next()) {
            packer.add(row);
          } else {
            packer.add_missing(key);
          }
        }
        return packer.take();
      });
}

Future<ObjectParts> Catalog::object_parts(ObjectName name, uint32_t after, size_t limit) {
  return database_->read([=, name = std::move(name)](sql::Connection& db) {
    ObjectParts found{find_object(db, name)};
    auto row =
        db.query("SELECT number, size, checksum FROM object_parts WHERE row = ? AND number > ? ORDER BY position",
                 found.resolved.object.row, after);
    while (row.next()) {
      found.truncated = found.parts.size() == limit;
      if (found.truncated) break;
      Part& part = found.parts.emplace_back();
      part.number = row.number<uint32_t>(0);
      part.summary.size = row.number(1);
      part.summary.checksum = part_checksum(found.resolved.object, row.view(2));
    }
    return found;
  });
}

Future<PartRules> Catalog::check_write(Destination destination, WriteCondition condition, Lock lock, uint64_t bytes) {
  return database_->look_up(
      [destination = std::move(destination), condition = std::move(condition), lock, bytes](sql::Connection& db) {
        PartRules rules = steps::check_destination(db, destination, condition, lock);
        const Bucket bucket = steps::find_bucket(db, destination.bucket);
        quotas::Guard(db, bucket.id).foresee(quotas::growth(db, bucket, destination, bytes));
        steps::check_room(db, bucket.pool, bytes);
        return rules;
      });
}

Future<Stored> Catalog::commit(Commit commit) {
  return database_->write([commit = std::move(commit)](sql::Connection& db) {
    const quotas::Guard quota(db, steps::bucket_id(db, commit.destination.bucket));
    Stored stored = steps::commit(db, commit);
    quota.check();
    return stored;
  });
}

}  // namespace crowfly::gateway
