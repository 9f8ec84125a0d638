// Rows: the bytes of objects and of uploaded parts, as pieces of blobs.

#include <algorithm>

#include "gateway/catalog/prefetch.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

const sql::Scan<PieceRow(layout::RowId, uint64_t)> kPiecesPast{
    {kPieces}, kPieces.select() + " WHERE row = $1 AND object_end > $2 ORDER BY object_end"};

void add_references(sql::Transaction& db, layout::RowId row, std::vector<PieceRow> pieces) {
  for (const PieceRow& piece : pieces) db.prefetch_rows(kBlobs, piece.blob);
  for (PieceRow& piece : pieces) {
    if (!db.update(kBlobs, piece.blob, [](BlobRow& blob) { ++blob.references; })) throw SourceChanged();
    piece.row = row;
    db.insert(kPieces, piece);
  }
}

void copy_parts(sql::Transaction& db, layout::RowId row, layout::RowId source) {
  std::vector<ObjectPartRow> parts = db.under(kObjectParts, source);
  if (parts.empty()) throw SourceChanged();
  for (ObjectPartRow& part : parts) {
    part.row = row;
    db.insert(kObjectParts, part);
  }
}

void share(sql::Transaction& db, layout::RowId row, const SharedBytes& source, uint64_t size) {
  std::vector<PieceRow> pieces;
  uint64_t shared = 0;
  for (auto rows = db.rows(kPiecesPast, source.row, source.offset); shared < size;) {
    const auto piece = rows.next();
    if (!piece) throw SourceChanged();
    const uint64_t left = piece->object_end - (source.offset + shared);
    const uint64_t length = std::min(left, size - shared);
    pieces.push_back({row, shared += length, length, piece->blob, piece->blob_offset + piece->length - left});
  }
  add_references(db, row, std::move(pieces));
  if (source.parts > 0) copy_parts(db, row, source.row);
}

}  // namespace

layout::RowId steps::store_content(sql::Transaction& db, const Commit& commit) {
  const layout::RowId row = new_row(db);
  const uint64_t size = commit.summary.size;
  if (const auto* source = std::get_if<SharedBytes>(&commit.content)) {
    share(db, row, *source, size);
  } else if (size > 0) {
    const auto& blob = std::get<NewBlob>(commit.content);
    add_blob(db, blob);
    db.insert(kPieces, {row, size, size, blob.id, 0});
  }
  return row;
}

void steps::share_whole(sql::Transaction& db, layout::RowId row, const SharedBytes& source) {
  add_references(db, row, db.under(kPieces, source.row));
  if (source.parts > 0) copy_parts(db, row, source.row);
}

void steps::drop_row(sql::Transaction& db, layout::RowId row) {
  prefetch::dropping(db, row);
  db.finish_prefetching();
  for (const PieceRow& piece : db.under(kPieces, row)) drop_reference(db, piece.blob);
  db.erase_under(kPieces, row);
  db.erase_under(kObjectParts, row);
}

}  // namespace crowfly::gateway
