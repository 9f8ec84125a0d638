#include "gateway/catalog/batch_packer.h"

#include <algorithm>

#include "gateway/catalog/columns.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

// A longer layout is of so many bytes that a request of its own costs nothing beside reading them.
constexpr size_t kMaxObjectLayoutBytes = 4 << 10;
constexpr size_t kMaxReplyLayoutBytes = 1 << 20;

}  // namespace

BatchPacker::BatchPacker(sql::Connection& db, const BucketName& bucket, const BatchFilter& filter)
    : db_(db), bucket_(steps::find_bucket(db, bucket)), filter_(filter), budget_bytes_(kMaxReplyLayoutBytes) {
  reply_.bucket_id = bucket_.id;
  reply_.feed = db.number("SELECT feed FROM cluster");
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
  const std::string pieces = gives_layout(object) ? pieces_of(row, size, !object.view(7).empty()) : "";
  reply_.objects.add({object.view(0), etag, size, modified_at, version ? to_text(*version) : "", row, pieces});
}

void BatchPacker::add_missing(std::string_view key) {
  if (filter_.gives_layout) filter_.gives_layout(key, nullptr);
  reply_.objects.add({.key = key});
}

std::string BatchPacker::pieces_of(layout::RowId row, uint64_t size, bool is_encrypted) {
  const size_t room = std::min(kMaxObjectLayoutBytes, budget_bytes_);
  layout::PiecePacker pieces(is_encrypted);
  // The test of length spares reading a placement of megabytes.
  auto piece = db_.query(
      "SELECT object_end, length, blob, generation, blob_offset, "
      "CASE WHEN length(placement) <= ? THEN placement END, data_key "
      "FROM pieces JOIN blobs ON id = blob WHERE row = ? ORDER BY object_end",
      room, row);
  for (uint64_t at = 0; at < size && pieces.bytes() <= room; at = piece.number(0)) {
    if (!piece.next() || piece.number(0) - piece.number(1) != at) {
      throw Error(Code::internal_error, "The catalog has lost part of row " + std::to_string(number(row)) + ".");
    }
    if (piece.is_null(5)) return {};
    const std::string key = is_encrypted ? filter_.unseal(piece.view(6)) : "";
    if (is_encrypted && key.empty()) return {};
    pieces.add(piece.number(1), {piece.id<layout::BlobId>(2), piece.number(3)}, piece.number(4), piece.view(5), key);
  }
  if (pieces.bytes() > room) return {};
  budget_bytes_ -= pieces.bytes();
  return pieces.take();
}

}  // namespace crowfly::gateway
