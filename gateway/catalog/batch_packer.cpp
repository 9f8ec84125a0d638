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

BatchPacker::BatchPacker(sql::Connection& db, const std::string& bucket)
    : db_(db), bucket_(steps::find_bucket(db, bucket)), budget_bytes_(kMaxReplyLayoutBytes) {
  reply_.bucket_id = bucket_.id;
  reply_.feed = db.number("SELECT feed FROM cluster");
}

void BatchPacker::add(const sql::Query& object) {
  const uint64_t size = object.number(1);
  const std::string etag = '"' + object.string(2) + '"';
  // S3's other replies have whole seconds too.
  const auto modified_at = std::chrono::floor<std::chrono::seconds>(time_at(object, 3)).time_since_epoch();
  const auto version = bucket_.shown(object.number<VersionId>(4));
  const auto row = object.number<layout::RowId>(5);
  reply_.objects.add(
      {object.view(0), etag, size, modified_at, version ? to_text(*version) : "", row, pieces_of(row, size)});
}

void BatchPacker::add_missing(std::string_view key) { reply_.objects.add({.key = key}); }

std::string BatchPacker::pieces_of(layout::RowId row, uint64_t size) {
  const size_t room = std::min(kMaxObjectLayoutBytes, budget_bytes_);
  layout::PiecePacker pieces;
  // The test of length spares reading a placement of megabytes.
  auto piece = db_.query(
      "SELECT object_end, length, blob, generation, blob_offset, "
      "CASE WHEN length(placement) <= ? THEN placement END "
      "FROM pieces JOIN blobs ON id = blob WHERE row = ? ORDER BY object_end",
      room, row);
  for (uint64_t at = 0; at < size && pieces.bytes() <= room; at = piece.number(0)) {
    if (!piece.next() || piece.number(0) - piece.number(1) != at) {
      throw Error(Code::internal_error, "The catalog has lost part of row " + std::to_string(number(row)) + ".");
    }
    if (piece.is_null(5)) return {};
    pieces.add(piece.number(1), {piece.id<layout::BlobId>(2), piece.number(3)}, piece.number(4), piece.view(5));
  }
  if (pieces.bytes() > room) return {};
  budget_bytes_ -= pieces.bytes();
  return pieces.take();
}

}  // namespace crowfly::gateway
