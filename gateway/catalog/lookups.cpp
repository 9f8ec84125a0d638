// From a key to its object and layout.

#include <algorithm>

#include "gateway/catalog/batch_packer.h"
#include "gateway/catalog/catalog.h"
#include "gateway/catalog/columns.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/haste.h"
#include "gateway/catalog/steps.h"
#include "layout/stored_form.h"

namespace crowfly::gateway {
namespace {

constexpr uint64_t kMaxHastyObjectBytes = uint64_t{2} << 30;

struct Question {
  ObjectName name;
  Selection selection;
  bool with_layout = false;
};

uint64_t feed_of(sql::Connection& db) { return db.number("SELECT feed FROM cluster"); }

// A bucket that has never had versions has no history to look in, so a miss there asks nothing that a hit does not.
steps::Version find_named(sql::Connection& db, const Bucket& bucket, const ObjectName& name) {
  if (name.version || bucket.versioning != Versioning::never) return steps::require_version(db, bucket.id, name);
  auto current = steps::find_current(db, bucket.id, name.key);
  if (!current) throw no_such_key(name.key);
  return *std::move(current);
}

Resolved find_object(sql::Connection& db, const ObjectName& name) {
  Resolved resolved{steps::find_bucket(db, name.bucket), feed_of(db)};
  steps::Version version = find_named(db, resolved.bucket, name);
  if (!version.in_history) resolved.expiry = steps::expiry_of(db, resolved.bucket, name.key, version.object);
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

sql::Query pieces_of_row(sql::Connection& db, layout::RowId row, uint64_t offset) {
  return db.scan(
      "SELECT object_end, length, blob, blob_offset, generation, placement, data_key FROM pieces JOIN blobs ON id = "
      "blob "
      "WHERE row = ? AND object_end > ? ORDER BY object_end",
      row, offset);
}

// Whether all that a lookup will ask is known before any answer is.
bool can_rehearse(const Question& question) {
  return question.name.bucket.id != layout::BucketId{} && !question.name.version &&
         question.selection.kind != Selection::Kind::part;
}

sql::Query pieces_of_key(sql::Connection& db, const ObjectName& name, const Selection& selection) {
  const sql::Bytes key{name.key};
  const uint64_t first = std::min<uint64_t>(selection.first, INT64_MAX);
  if (selection.kind == Selection::Kind::range) {
    return db.query(
        "SELECT object_end, length, blob, blob_offset, generation, placement, data_key FROM objects o "
        "JOIN pieces p ON p.row = o.row JOIN blobs ON id = blob WHERE bucket = ? AND key = ? AND object_end > ? AND "
        "object_end <= "
        "coalesce((SELECT object_end FROM pieces WHERE row = o.row AND object_end > ? ORDER BY 1 LIMIT 1), size) ORDER "
        "BY o.row DESC, object_end",
        name.bucket.id, key, first, std::min<uint64_t>(selection.last, INT64_MAX));
  }
  return db.query(
      "SELECT object_end, length, blob, blob_offset, generation, placement, data_key FROM objects o "
      "JOIN pieces p ON p.row = o.row JOIN blobs ON id = blob WHERE bucket = ? AND key = ? AND object_end > size - ? "
      "ORDER BY o.row DESC, object_end",
      name.bucket.id, key, selection.kind == Selection::Kind::suffix ? first : INT64_MAX);
}

void rehearse_lookup(sql::Connection& db, const Question& question) {
  const ObjectName& name = question.name;
  steps::bucket_named(db, name.bucket);
  feed_of(db);
  steps::get_setting(db, name.bucket.id, steps::kLifecycleSetting);
  steps::find_current(db, name.bucket.id, name.key);
  if (question.with_layout) pieces_of_key(db, name, question.selection);
}

layout::Layout load_layout(sql::Query&& row, const Object& object, Span span, std::vector<std::string>& sealed_keys) {
  layout::Layout loaded{object.summary.size};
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

Resolved look_up(sql::Connection& db, const Question& question) {
  Resolved resolved = find_object(db, question.name);
  if (question.with_layout && resolved.layout.size > kMaxHastyObjectBytes && sql::Haste::is_on()) {
    throw Error(Code::internal_error, "The layout is too long to load on a network thread.");
  }
  select_span(db, question.selection, resolved);
  if (!question.with_layout || !resolved.span) return resolved;
  resolved.layout = load_layout(db.is_postgres() && can_rehearse(question)
                                    ? pieces_of_key(db, question.name, question.selection)
                                    : pieces_of_row(db, resolved.object.row, resolved.span->offset),
                                resolved.object, *resolved.span, resolved.sealed_keys);
  return resolved;
}

}  // namespace

layout::Layout steps::layout_of(sql::Connection& db, const Part& part) {
  const Object object{.row = part.row, .summary = part.summary, .metadata = Metadata()};
  std::vector<std::string> no_keys;
  return load_layout(pieces_of_row(db, part.row, 0), object, {0, part.summary.size}, no_keys);
}

Future<Resolved> ObjectCatalog::resolve(ObjectName name, Selection selection, bool with_layout) {
  Question question{std::move(name), selection, with_layout};
  if (database_.is_shared() && can_rehearse(question)) {
    return database_.glance([question](sql::Connection& db) { rehearse_lookup(db, question); },
                            [question](sql::Connection& db) { return look_up(db, question); });
  }
  return database_.look_up([question = std::move(question)](sql::Connection& db) { return look_up(db, question); });
}

Future<protocol::BatchReply> ObjectCatalog::resolve_batch(BucketName bucket, std::vector<std::string> keys,
                                                          BatchFilter filter) {
  return database_.read(
      [bucket = std::move(bucket), keys = std::move(keys), filter = std::move(filter)](sql::Connection& db) {
        BatchPacker packer(db, bucket, filter);
        db.rehearse([&] {
          for (const std::string& key : keys) packer.find(key);
        });
        for (const std::string& key : keys) {
          auto row = packer.find(key);
          if (row.next()) {
            packer.add(row);
          } else {
            packer.add_missing(key);
          }
        }
        return packer.take();
      });
}

Future<ObjectParts> ObjectCatalog::object_parts(ObjectName name, uint32_t after, size_t limit) {
  return database_.read([=, name = std::move(name)](sql::Connection& db) {
    ObjectParts found{find_object(db, name)};
    auto row = db.query(
        "SELECT number, size, checksum FROM object_parts WHERE row = ? AND number > ? ORDER BY position LIMIT ?",
        found.resolved.object.row, after, limit + 1);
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

}  // namespace crowfly::gateway
