#include <algorithm>

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/columns.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/steps.h"
#include "layout/stored_form.h"

namespace crowfly::gateway {
namespace {

constexpr size_t kMaxChangesReported = 10'000;

Error no_such_key(const std::string& key) {
  return {Code::no_such_key, "The specified key does not exist.", {{"Key", key}}};
}

struct Current {
  layout::RowId row;
  uint64_t size;
  std::string etag;
};

std::optional<Current> find_current(sql::Connection& db, layout::BucketId bucket, const std::string& key) {
  auto row = db.query("SELECT row, size, etag FROM objects WHERE bucket = ? AND key = ? AND version = 0", bucket,
                      sql::Bytes{key});
  if (!row.next()) return std::nullopt;
  return Current{row.number<layout::RowId>(0), row.number(1), row.string(2)};
}

void check_condition(const WriteCondition& condition, const std::string& key, const std::optional<Current>& current) {
  if (condition.must_be_absent && current) throw precondition_failed("If-None-Match");
  if (!condition.etag_in) return;
  if (!current) throw no_such_key(key);
  if (!etag_is_in(current->etag, *condition.etag_in)) throw precondition_failed("If-Match");
}

void remove_object(sql::Connection& db, layout::BucketId bucket, const std::string& key, const Current& current) {
  db.run("DELETE FROM objects WHERE bucket = ? AND key = ? AND version = 0", bucket, sql::Bytes{key});
  db.run("UPDATE buckets SET objects = objects - 1, bytes = bytes - ? WHERE id = ?", current.size, bucket);
  db.run("UPDATE cluster SET feed = feed + 1");
  db.run("INSERT INTO feed (number, bucket, row) VALUES ((SELECT feed FROM cluster), ?, ?)", bucket, current.row);
  steps::drop_row(db, current.row);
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
    resolved.span_checksum = decode_checksum(row.view(2));
  } else if (selection.kind == Kind::all || (selection.kind == Kind::part && selection.first == 1)) {
    resolved.span = {0, size};
    resolved.span_checksum = object.summary.checksum;
  } else if (selection.kind == Kind::range && selection.first < size) {
    resolved.span = {selection.first, std::min(selection.last, size - 1) - selection.first + 1};
  } else if (selection.kind == Kind::suffix && selection.first > 0) {
    resolved.span = {size - std::min(size, selection.first), std::min(size, selection.first)};
  }
}

layout::Layout load_layout(sql::Connection& db, const Object& object, Span span) {
  layout::Layout loaded{object.summary.size};
  auto row = db.query(
      "SELECT object_end, length, blob, blob_offset, generation, placement FROM pieces JOIN blobs ON id = blob "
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
  }
  layout::validate(loaded);
  return loaded;
}

}  // namespace

void steps::put_object(sql::Connection& db, layout::BucketId bucket, const std::string& key, const Object& object,
                       const WriteCondition& condition) {
  const auto current = find_current(db, bucket, key);
  check_condition(condition, key, current);
  if (current) remove_object(db, bucket, key, *current);
  const Summary& summary = object.summary;
  db.run(
      "INSERT INTO objects (bucket, key, row, size, etag, modified_at, checksum, parts, upload, attributes) "
      "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      bucket, sql::Bytes{key}, object.row, summary.size, summary.etag, summary.modified_at,
      sql::Bytes{encode_checksum(summary.checksum)}, object.parts, object.upload_id,
      sql::Bytes{encode_attributes(object.attributes)});
  db.run("UPDATE buckets SET objects = objects + 1, bytes = bytes + ? WHERE id = ?", summary.size, bucket);
}

Summary steps::commit(sql::Connection& db, const Commit& commit) {
  const Destination& destination = commit.destination;
  const layout::BucketId bucket = bucket_id(db, destination.bucket);
  // The new references come before the old ones go, for a copy onto itself.
  Object object{store_content(db, commit), commit.summary};
  object.summary.modified_at = wall_time();
  if (destination.upload_id.empty()) {
    if (const auto* source = std::get_if<SharedBytes>(&commit.content)) object.parts = source->parts;
    object.attributes = commit.attributes;
    put_object(db, bucket, destination.key, object, commit.condition);
  } else {
    put_part(db, find_upload(db, bucket, destination), {destination.part_number, object.row, object.summary});
  }
  return object.summary;
}

std::optional<layout::Algorithm> steps::check_destination(sql::Connection& db, const Destination& destination,
                                                          const WriteCondition& condition) {
  const layout::BucketId bucket = bucket_id(db, destination.bucket);
  if (!destination.upload_id.empty()) return find_upload(db, bucket, destination).algorithm;
  check_condition(condition, destination.key, find_current(db, bucket, destination.key));
  return std::nullopt;
}

Future<Resolved> Catalog::resolve(std::string bucket, std::string key, Selection selection, bool with_layout) {
  return database_->read([=, bucket = std::move(bucket), key = std::move(key)](sql::Connection& db) {
    auto row = db.query(
        "SELECT b.id, feed, row, size, etag, modified_at, checksum, parts, upload, attributes "
        "FROM cluster, buckets b LEFT JOIN objects ON bucket = b.id AND key = ? AND version = 0 WHERE name = ?",
        sql::Bytes{key}, bucket);
    if (!row.next()) throw steps::no_such_bucket(bucket);
    if (row.is_null(2)) throw no_such_key(key);
    Resolved resolved{row.number<layout::BucketId>(0), row.number(1)};
    resolved.object = {row.number<layout::RowId>(2), summary_at(row, 3), row.number<uint32_t>(7), row.string(8),
                       decode_attributes(row.view(9))};
    resolved.layout.size = resolved.object.summary.size;
    select_span(db, selection, resolved);
    if (with_layout && resolved.span) resolved.layout = load_layout(db, resolved.object, *resolved.span);
    return resolved;
  });
}

Future<std::optional<layout::Algorithm>> Catalog::check_write(Destination destination, WriteCondition condition,
                                                              uint64_t bytes) {
  return database_->read(
      [destination = std::move(destination), condition = std::move(condition), bytes](sql::Connection& db) {
        const auto algorithm = steps::check_destination(db, destination, condition);
        steps::check_room(db, bytes);
        return algorithm;
      });
}

Future<Summary> Catalog::commit(Commit commit) {
  return database_->write([commit = std::move(commit)](sql::Connection& db) { return steps::commit(db, commit); });
}

Future<> Catalog::delete_objects(std::string bucket, std::vector<std::string> keys) {
  return database_->write([bucket = std::move(bucket), keys = std::move(keys)](sql::Connection& db) {
    const layout::BucketId id = steps::bucket_id(db, bucket);
    for (const std::string& key : keys) {
      if (const auto current = find_current(db, id, key)) remove_object(db, id, key, *current);
    }
  });
}

Future<layout::RenewReply> Catalog::changes(layout::RenewRequest request) {
  return database_->read([request = std::move(request)](sql::Connection& db) {
    layout::RenewReply reply;
    reply.feed = db.number("SELECT feed FROM cluster");
    reply.drop = db.number("SELECT id FROM buckets WHERE name = ?", request.bucket) != number(request.bucket_id) ||
                 request.since < db.number("SELECT feed_floor FROM cluster") || request.since > reply.feed;
    auto row = db.query("SELECT row FROM feed WHERE number > ? AND bucket = ?", request.since, request.bucket_id);
    while (!reply.drop && row.next()) {
      reply.changed.push_back(row.number<layout::RowId>(0));
      reply.drop = reply.changed.size() > kMaxChangesReported;
    }
    if (reply.drop) reply.changed.clear();
    return reply;
  });
}

}  // namespace crowfly::gateway
