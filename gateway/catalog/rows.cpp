// Rows: the bytes of objects and of uploaded parts, as pieces of blobs.

#include <algorithm>

#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

void add_piece(sql::Connection& db, layout::RowId row, const layout::Piece& piece) {
  db.gather("INSERT INTO pieces (row, object_end, length, blob, blob_offset) VALUES (?, ?, ?, ?, ?)", row,
            piece.object_end(), piece.length, piece.blob.id, piece.blob_offset);
}

void share(sql::Connection& db, layout::RowId row, const SharedBytes& source, uint64_t size) {
  std::vector<layout::Piece> pieces;
  uint64_t shared = 0;
  for (auto piece = db.scan("SELECT object_end, length, blob, blob_offset FROM pieces WHERE row = ? AND object_end > ? "
                            "ORDER BY object_end",
                            source.row, source.offset);
       shared < size && piece.next(); shared += pieces.back().length) {
    const uint64_t left = piece.number(0) - (source.offset + shared);
    pieces.push_back({shared,
                      std::min(left, size - shared),
                      {piece.id<layout::BlobId>(2)},
                      piece.number(3) + piece.number(1) - left});
  }
  if (shared < size) throw SourceChanged();
  for (const layout::Piece& piece : pieces) {
    steps::add_reference(db, piece.blob.id);
    add_piece(db, row, piece);
  }
  if (source.parts > 0 &&
      db.change("INSERT INTO object_parts (row, position, number, object_offset, size, checksum) "
                "SELECT ?, position, number, object_offset, size, checksum FROM object_parts WHERE row = ?",
                row, source.row) == 0) {
    throw SourceChanged();
  }
}

}  // namespace

layout::RowId steps::store_content(sql::Connection& db, const Commit& commit) {
  const layout::RowId row = new_row(db);
  if (const auto* source = std::get_if<SharedBytes>(&commit.content)) {
    share(db, row, *source, commit.summary.size);
  } else if (commit.summary.size > 0) {
    const auto& blob = std::get<NewBlob>(commit.content);
    add_blob(db, blob);
    add_piece(db, row, {0, commit.summary.size, {blob.id}, 0});
  }
  return row;
}

void steps::drop_row(sql::Connection& db, layout::RowId row) {
  drop_references(db, row);
  db.gather("DELETE FROM pieces WHERE row = ?", row);
  db.gather("DELETE FROM object_parts WHERE row = ?", row);
}

}  // namespace crowfly::gateway
