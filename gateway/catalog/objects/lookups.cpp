// From a key to its object and layout.

#include <algorithm>

#include "gateway/catalog/caches/recent_uses.h"
#include "gateway/catalog/objects/batch_packer.h"
#include "gateway/catalog/objects/object_catalog.h"
#include "gateway/catalog/steps.h"
#include "layout/stored_form.h"

namespace crowfly::gateway {
namespace {

constexpr uint64_t kMaxBriefObjectBytes = uint64_t{2} << 30;

struct PlacedPiece {
  uint64_t object_end = 0;
  uint64_t length = 0;
  layout::BlobVersion blob;
  uint64_t blob_offset = 0;
  sql::Bytes placement;
  sql::Bytes sealed_key;
};

const std::string kPlacedPieces = "SELECT object_end, length, blob, generation, blob_offset, placement, data_key FROM ";
const sql::Scan<PlacedPiece(layout::RowId, uint64_t)> kPiecesOfRow{
    {kPieces, kBlobs},
    kPlacedPieces + "pieces JOIN blobs ON id = blob WHERE row = $1 AND object_end > $2 ORDER BY object_end"};

// These two can be asked before the object's row is known.
const std::string kPiecesOfKey =
    kPlacedPieces +
    "objects o JOIN pieces p ON p.row = o.row JOIN blobs ON id = blob WHERE bucket = {0} AND key = {1} ";
const sql::Select<PlacedPiece(layout::BucketId, sql::Bytes, uint64_t, uint64_t)> kPiecesOfRange{
    {kObjects, kPieces, kBlobs},
    sql::with_batch_form(
        kPiecesOfKey +
        "AND object_end > {2} AND object_end <= coalesce((SELECT object_end FROM pieces WHERE row = o.row "
        "AND object_end > {3} ORDER BY 1 LIMIT 1), size) ORDER BY o.row DESC, object_end")};
const sql::Select<PlacedPiece(layout::BucketId, sql::Bytes, uint64_t)> kPiecesOfSuffix{
    {kObjects, kPieces, kBlobs},
    sql::with_batch_form(kPiecesOfKey + "AND object_end > size - {2} ORDER BY o.row DESC, object_end")};

const sql::Select<ObjectPartRow(layout::RowId, uint32_t, size_t)> kObjectPartsAfter{
    {kObjectParts}, kObjectParts.select() + " WHERE row = $1 AND number > $2 ORDER BY position LIMIT $3"};

// A bucket that has never had versions has no history to look in, so a miss there asks nothing that a hit does not.
steps::Version find_named(sql::Transaction& db, const Bucket& bucket, const ObjectName& name) {
  if (name.version || bucket.versioning != Versioning::never) return steps::require_version(db, bucket.id, name);
  auto current = steps::find_current(db, bucket.id, name.key);
  if (!current) throw no_such_key(name.key);
  return *std::move(current);
}

Resolved find_object(sql::Transaction& db, RecentUses& uses, const ObjectName& name) {
  BucketRow row = steps::bucket_row(db, name.bucket);
  Resolved resolved{std::move(row.bucket), db.value(steps::kFeedNumber)};
  steps::Version version = find_named(db, resolved.bucket, name);
  if (!version.in_history) resolved.expiry = steps::expiry_of(db, resolved.bucket, name.key, version.object);
  resolved.object = std::move(version.object);
  resolved.layout.size = resolved.object.summary.size;
  resolved.is_cached = row.is_cache();
  if (resolved.is_cached) uses.note(resolved.bucket.id, row.cache_clock, resolved.object.row);
  return resolved;
}

// A copy that changes the object's algorithm keeps its source's parts, whose checksums are then of another.
std::optional<ObjectChecksum> part_checksum(const Object& object, const std::optional<ObjectChecksum>& checksum) {
  const auto& whole = object.summary.checksum;
  if (checksum && whole && checksum->value.algorithm != whole->value.algorithm) return std::nullopt;
  return checksum;
}

void select_span(sql::Transaction& db, const Selection& selection, Resolved& resolved) {
  using Kind = Selection::Kind;
  const Object& object = resolved.object;
  const uint64_t size = object.summary.size;
  if (selection.kind == Kind::part && object.parts > 0) {
    const auto part = db.get(kObjectParts, object.row, selection.first);
    if (!part) return;
    resolved.span = part->span;
    resolved.span_checksum = part_checksum(object, part->checksum);
  } else if (selection.kind == Kind::all || (selection.kind == Kind::part && selection.first == 1)) {
    resolved.span = {0, size};
    resolved.span_checksum = object.summary.checksum;
  } else if (selection.kind == Kind::range && selection.first < size) {
    resolved.span = {selection.first, std::min(selection.last, size - 1) - selection.first + 1};
  } else if (selection.kind == Kind::suffix && selection.first > 0) {
    resolved.span = {size - std::min(size, selection.first), std::min(size, selection.first)};
  }
}

layout::Layout load_layout(sql::Cursor<PlacedPiece> rows, const Object& object, Span span,
                           std::vector<std::string>& sealed_keys) {
  layout::Layout loaded{object.summary.size};
  for (uint64_t at = span.offset, end = at + span.length; at < end; at = loaded.pieces.back().object_end()) {
    const auto row = rows.next();
    if (!row || row->object_end - row->length > at) throw lost_part_of(object.row);
    const uint64_t left = row->object_end - at;
    layout::Piece piece{at, std::min(left, end - at), row->blob, row->blob_offset + row->length - left};
    const auto segments = layout::decode_placement(row->placement);
    const auto needed = layout::touching(segments, piece.blob_offset, piece.length);
    piece.segments.assign(needed.begin(), needed.end());
    loaded.pieces.push_back(std::move(piece));
    if (object.metadata.encryption.is_on()) sealed_keys.emplace_back(row->sealed_key);
  }
  layout::validate(loaded);
  return loaded;
}

struct Resolve {
  ObjectName name;
  Selection selection;
  bool with_layout = false;
  RecentUses& uses;

  // Whether all that it will ask is known before any answer is.
  bool is_foreseeable() const {
    return name.bucket.id != layout::BucketId{} && !name.version && selection.kind != Selection::Kind::part;
  }

  // Calls `ask` with the query for the selection's pieces, and its parameters.
  auto with_pieces_of_key(const auto& ask) const {
    const uint64_t first = std::min<uint64_t>(selection.first, INT64_MAX);
    if (selection.kind == Selection::Kind::range) {
      return ask(kPiecesOfRange, name.bucket.id, name.key, first, std::min<uint64_t>(selection.last, INT64_MAX));
    }
    return ask(kPiecesOfSuffix, name.bucket.id, name.key,
               selection.kind == Selection::Kind::suffix ? first : INT64_MAX);
  }

  void prefetch(sql::Transaction& db) const {
    db.prefetch_rows(kBuckets, name.bucket.id);
    db.prefetch(steps::kFeedNumber);
    db.prefetch_rows(kBucketSettings, name.bucket.id, steps::kLifecycleSetting);
    db.prefetch_rows(kObjects, name.bucket.id, name.key);
    if (with_layout) with_pieces_of_key([&](const auto&... query) { db.prefetch(query...); });
  }

  Resolved operator()(sql::Transaction& db) const {
    Resolved resolved = find_object(db, uses, name);
    if (with_layout && resolved.layout.size > kMaxBriefObjectBytes && db.is_brief()) {
      throw Error(Code::internal_error, "The layout is too long to load on a network thread.");
    }
    select_span(db, selection, resolved);
    if (!with_layout || !resolved.span) return resolved;
    auto pieces = db.is_shared() && is_foreseeable()
                      ? with_pieces_of_key([&](const auto&... query) { return db.rows(query...); })
                      : db.rows(kPiecesOfRow, resolved.object.row, resolved.span->offset);
    resolved.layout = load_layout(std::move(pieces), resolved.object, *resolved.span, resolved.sealed_keys);
    return resolved;
  }
};

}  // namespace

layout::Layout steps::layout_of(sql::Transaction& db, const Part& part) {
  const Object object{.row = part.row, .summary = part.summary, .metadata = Metadata()};
  std::vector<std::string> no_keys;
  return load_layout(db.rows(kPiecesOfRow, part.row, 0), object, {0, part.summary.size}, no_keys);
}

Future<Resolved> ObjectCatalog::resolve(ObjectName name, Selection selection, bool with_layout) {
  Resolve lookup{std::move(name), selection, with_layout, uses_};
  if (lookup.is_foreseeable()) return database_.look_up(std::move(lookup));
  return database_.look_up([lookup = std::move(lookup)](sql::Transaction& db) { return lookup(db); });
}

Future<protocol::BatchReply> ObjectCatalog::resolve_batch(BucketName bucket, std::vector<std::string> keys,
                                                          BatchFilter filter) {
  return database_.read([&uses = uses_, bucket = std::move(bucket), keys = std::move(keys),
                         filter = std::move(filter)](sql::Transaction& db) {
    BatchPacker packer(db, bucket, filter);
    packer.add_keys(keys, uses);
    return packer.take();
  });
}

Future<ObjectParts> ObjectCatalog::object_parts(ObjectName name, uint32_t after, size_t limit) {
  return database_.read([=, &uses = uses_, name = std::move(name)](sql::Transaction& db) {
    ObjectParts found{find_object(db, uses, name)};
    for (const ObjectPartRow& row : db.rows(kObjectPartsAfter, found.resolved.object.row, after, limit + 1)) {
      found.truncated = found.parts.size() == limit;
      if (found.truncated) break;
      Part& part = found.parts.emplace_back();
      part.number = row.number;
      part.summary.size = row.span.length;
      part.summary.checksum = part_checksum(found.resolved.object, row.checksum);
    }
    return found;
  });
}

}  // namespace crowfly::gateway
