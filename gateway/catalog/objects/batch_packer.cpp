#include "gateway/catalog/objects/batch_packer.h"

#include <fmt/core.h>

#include <algorithm>

#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

// A longer layout is of so many bytes that a request of its own costs nothing beside reading them.
constexpr size_t kMaxObjectLayoutBytes = 4 << 10;
constexpr size_t kMaxReplyLayoutBytes = 1 << 20;

// The test of length spares reading a placement of megabytes.
const std::string kPieceColumns = fmt::format(
    "object_end, length, blob, generation, blob_offset, CASE WHEN length(placement) <= {} THEN placement END, data_key",
    kMaxObjectLayoutBytes);
const std::string kObjectsWithPiece =
    "SELECT key, size, etag, modified_at, version, o.row, tags, encryption, " + kPieceColumns +
    " FROM objects o LEFT JOIN pieces p ON p.row = o.row AND object_end = size AND length = size "
    "LEFT JOIN blobs ON id = blob ";
const sql::Scan<BatchPacker::Row(layout::BucketId, sql::Bytes)> kPackableFrom{
    {kObjects, kPieces, kBlobs}, kObjectsWithPiece + "WHERE bucket = $1 AND key >= $2 ORDER BY key"};
const sql::Select<BatchPacker::Row(layout::BucketId, sql::Bytes)> kPackableAt{
    {kObjects, kPieces, kBlobs}, sql::with_batch_form(kObjectsWithPiece + "WHERE bucket = {0} AND key = {1}")};
// A piece packs into more than 16 bytes.
const sql::Select<BatchPacker::Piece(layout::RowId)> kPackablePieces{
    {kPieces, kBlobs},
    fmt::format("SELECT {} FROM pieces JOIN blobs ON id = blob WHERE row = $1 ORDER BY object_end LIMIT {}",
                kPieceColumns, kMaxObjectLayoutBytes / 16 + 1)};

}  // namespace

Error lost_part_of(layout::RowId row) {
  return {Code::internal_error, fmt::format("The catalog has lost part of row {}.", number(row))};
}

BatchPacker::BatchPacker(sql::Transaction& db, const BucketName& bucket, const BatchFilter& filter)
    : db_(db), bucket_(steps::bucket_row(db, bucket)), filter_(filter), budget_bytes_(kMaxReplyLayoutBytes) {
  reply_.bucket_id = bucket_.bucket.id;
  reply_.feed = db.value(steps::kFeedNumber);
}

sql::Cursor<BatchPacker::Row> BatchPacker::scan_from(const std::string& key) {
  return db_.rows(kPackableFrom, bucket_.bucket.id, key);
}

// A batch cannot carry a customer's key.
bool BatchPacker::gives_layout(const Row& object) const {
  if (filter_.gives_layout) {
    const Fields tags = decode_fields(object.tags);
    if (!filter_.gives_layout(object.key, &tags)) return false;
  }
  return !object.encryption.is_on() || (object.encryption.kind == Encryption::Kind::managed && filter_.unseal);
}

void BatchPacker::add(const Row& object) {
  const std::string etag = fmt::format("\"{}\"", object.etag);
  // S3's other replies have whole seconds too.
  const auto modified_at = std::chrono::floor<std::chrono::seconds>(object.modified_at).time_since_epoch();
  const auto version = bucket_.bucket.shown(object.version);
  const std::string pieces = gives_layout(object) ? pieces_of(object) : "";
  reply_.objects.add(
      {object.key, etag, object.size, modified_at, version ? to_text(*version) : "", object.row, pieces});
}

void BatchPacker::add_keys(const std::vector<std::string>& keys, RecentUses& uses) {
  for (const std::string& key : keys) db_.prefetch(kPackableAt, bucket_.bucket.id, key);
  for (const std::string& key : keys) {
    auto rows = db_.rows(kPackableAt, bucket_.bucket.id, key);
    if (const auto object = rows.next()) {
      add(*object);
      if (bucket_.is_cache()) uses.note(bucket_.bucket.id, bucket_.cache_clock, object->row);
    } else {
      if (filter_.gives_layout) filter_.gives_layout(key, nullptr);
      reply_.objects.add({.key = key});
    }
  }
}

// False if the object is to go without a layout.
bool BatchPacker::pack(const Piece& piece, bool is_encrypted, protocol::PiecePacker& pieces) const {
  if (!piece.placement) return false;
  const std::string key = is_encrypted ? filter_.unseal(piece.sealed_key) : "";
  if (is_encrypted && key.empty()) return false;
  pieces.add(piece.length, {layout::BlobId::from_raw(piece.blob), piece.generation}, piece.blob_offset,
             *piece.placement, key);
  return pieces.bytes() <= std::min(kMaxObjectLayoutBytes, budget_bytes_);
}

std::string BatchPacker::pieces_of(const Row& object) {
  const bool is_encrypted = object.encryption.is_on();
  protocol::PiecePacker pieces(is_encrypted);
  if (object.sole_piece.generation != 0) {
    if (!pack(object.sole_piece, is_encrypted, pieces)) return {};
  } else if (object.size > 0) {
    auto rows = db_.rows(kPackablePieces, object.row);
    for (uint64_t at = 0; at < object.size;) {
      const auto piece = rows.next();
      if (!piece || piece->object_end - piece->length != at) throw lost_part_of(object.row);
      if (!pack(*piece, is_encrypted, pieces)) return {};
      at = piece->object_end;
    }
  }
  budget_bytes_ -= pieces.bytes();
  return pieces.take();
}

}  // namespace crowfly::gateway
