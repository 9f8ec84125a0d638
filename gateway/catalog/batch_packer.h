#pragma once

#include <string>
#include <string_view>

#include "gateway/catalog/connection.h"
#include "gateway/catalog/records.h"

namespace crowfly::gateway {

// Gathers one bucket's objects and their layouts into a reply, inside its caller's transaction. An object whose layout
// is long, or past the reply's budget, goes without one.
class BatchPacker {
 public:
  BatchPacker(sql::Connection& db, const BucketName& bucket, const BatchFilter& filter);

  // Rows for add(), whose first column is the key.
  sql::Query scan_from(const std::string& key);
  sql::Query find(const std::string& key);

  void add(const sql::Query& object);
  void add_missing(std::string_view key);
  protocol::BatchReply take() { return std::move(reply_); }

 private:
  bool gives_layout(const sql::Query& object) const;
  bool pack(const sql::Query& piece, int column, bool is_encrypted, protocol::PiecePacker& pieces) const;
  std::string pieces_of(const sql::Query& object);

  sql::Connection& db_;
  const Bucket bucket_;
  const BatchFilter& filter_;
  protocol::BatchReply reply_;
  size_t budget_bytes_;
};

}  // namespace crowfly::gateway
