#pragma once

#include "gateway/catalog/caches/recent_uses.h"
#include "gateway/catalog/tables.h"

namespace crowfly::gateway {

// Gathers one bucket's objects and their layouts into a reply, inside its caller's transaction. An object whose layout
// is long, or past the reply's budget, goes without one.
class BatchPacker {
 public:
  struct Piece {
    uint64_t object_end = 0;
    uint64_t length = 0;
    sql::Bytes blob;
    uint64_t generation = 0;
    uint64_t blob_offset = 0;
    std::optional<sql::Bytes> placement;  // Nothing if it is too long.
    sql::Bytes sealed_key;
  };

  struct Row {
    sql::Bytes key;
    uint64_t size = 0;
    std::string_view etag;
    WallTime modified_at;
    VersionId version{};
    layout::RowId row{};
    sql::Bytes tags;
    Encryption encryption;
    Piece sole_piece;  // Without a blob if it has none, or several. This spares most objects a query.
  };

  BatchPacker(sql::Transaction& db, const BucketName& bucket, const BatchFilter& filter);

  sql::Cursor<Row> scan_from(const std::string& key);
  void add(const Row& object);
  void add_keys(const std::vector<std::string>& keys, RecentUses& uses);
  protocol::BatchReply take() { return std::move(reply_); }

 private:
  bool gives_layout(const Row& object) const;
  bool pack(const Piece& piece, bool is_encrypted, protocol::PiecePacker& pieces) const;
  std::string pieces_of(const Row& object);

  sql::Transaction& db_;
  const BucketRow bucket_;
  const BatchFilter& filter_;
  protocol::BatchReply reply_;
  size_t budget_bytes_;
};

Error lost_part_of(layout::RowId row);

}  // namespace crowfly::gateway
