#include "gateway/catalog/batch_packer.h"

#include <fmt/core.h>

#include <algorithm>

#include "gateway/catalog/columns.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

// A longer layout is of so many bytes that a request of its own costs nothing beside reading them.
constexpr size_t kMaxObjectLayoutBytes = 4 << 10;
constexpr size_t kMaxReplyLayoutBytes = 1 << 20;

// An object of one piece comes with that, which spares a query for each.
const std::string kObjects = fmt::format(
    "SELECT key, size, etag, modified_at, version, o.row, tags, encryption, object_end, length, blob, generation, "
    "blob_offset, "
    "CASE WHEN length(placement) <= {} THEN placement END, data_key FROM objects o "
    "LEFT JOIN pieces p ON p.row = o.row AND object_end = size AND length = size LEFT JOIN blobs ON id = blob "
    "WHERE bucket = ? AND ",
    kMaxObjectLayoutBytes);
const std::string kObjectsFrom = kObjects + "key >= ? ORDER BY key";
const std::string kObjectAt = kObjects + "key = ?";
constexpr int kSolePieceColumn = 8;

}  // namespace

BatchPacker::BatchPacker(sql::Connection& db, const BucketName& bucket, const BatchFilter& filter)
    : db_(db), bucket_(steps::find_bucket(db, bucket)), filter_(filter), budget_bytes_(kMaxReplyLayoutBytes) {
  reply_.bucket_id = bucket_.id;
  reply_.feed = db.number("SELECT feed FROM cluster");
}

sql::Query BatchPacker::scan_from(const std::string& key) {
  return db_.scan(kObjectsFrom.c_str(), bucket_.id, sql::Bytes{key});
}

sql::Query BatchPacker::find(const std::string& key) {
  return db_.query(kObjectAt.c_str(), bucket_.id, sql::Bytes{key});
}

// A batch cannot carry a customer's key.
bool BatchPacker::gives_layout(const sql::Query& object) const {
  if (filter_.gives_layout) {
    const Fields tags = decode_fields(object.view(6));
    if (!filter_.gives_layout(object.view(0), &tags)) return false;
  }
  const Encryption encryption = decode_encryption(object.view(7));
  return !encryption.is_on() || (encryption.kind == Encryption::Kind::managed && filter_.unseal);
}

void BatchPacker::add(const sql::Query& object) {
  const uint64_t size = object.number(1);
  const std::string etag = '"' + object.string(2) + '"';
  // S3's other replies have whole seconds too.
  const auto modified_at = std::chrono::floor<std::chrono::seconds>(time_at(object, 3)).time_since_epoch();
  const auto version = bucket_.shown(object.number<VersionId>(4));
  const auto row = object.number<layout::RowId>(5);
  const std::string pieces = gives_layout(object) ? pieces_of(object) : "";
  reply_.objects.add({object.view(0), etag, size, modified_at, version ? to_text(*version) : "", row, pieces});
}

void BatchPacker::add_missing(std::string_view key) {
  if (filter_.gives_layout) filter_.gives_layout(key, nullptr);
  reply_.objects.add({.key = key});
}

// False if the object is to go without a layout.
bool BatchPacker::pack(const sql::Query& piece, int column, bool is_encrypted, protocol::PiecePacker& pieces) const {
  if (piece.is_null(column + 5)) return false;
  const std::string key = is_encrypted ? filter_.unseal(piece.view(column + 6)) : "";
  if (is_encrypted && key.empty()) return false;
  pieces.add(piece.number(column + 1), {piece.id<layout::BlobId>(column + 2), piece.number(column + 3)},
             piece.number(column + 4), piece.view(column + 5), key);
  return pieces.bytes() <= std::min(kMaxObjectLayoutBytes, budget_bytes_);
}

std::string BatchPacker::pieces_of(const sql::Query& object) {
  const uint64_t size = object.number(1);
  const bool is_encrypted = !object.view(7).empty();
  protocol::PiecePacker pieces(is_encrypted);
  if (!object.is_null(kSolePieceColumn + 3)) {
    if (!pack(object, kSolePieceColumn, is_encrypted, pieces)) return {};
  } else if (size > 0) {
    // The test of length spares reading a placement of megabytes. A piece packs into more than 16 bytes.
    auto piece = db_.query(
        "SELECT object_end, length, blob, generation, blob_offset, CASE WHEN length(placement) <= ?1 THEN placement "
        "END, data_key "
        "FROM pieces JOIN blobs ON id = blob WHERE row = ?2 ORDER BY object_end LIMIT ?1 / 16 + 1",
        kMaxObjectLayoutBytes, object.number(5));
    for (uint64_t at = 0; at < size; at = piece.number(0)) {
      if (!piece.next() || piece.number(0) - piece.number(1) != at) {
        throw Error(Code::internal_error, "The catalog has lost part of row " + std::to_string(object.number(5)) + ".");
      }
      if (!pack(piece, 0, is_encrypted, pieces)) return {};
    }
  }
  budget_bytes_ -= pieces.bytes();
  return pieces.take();
}

}  // namespace crowfly::gateway
