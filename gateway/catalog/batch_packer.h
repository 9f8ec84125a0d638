#pragma once

#include <string>
#include <string_view>

#include "gateway/catalog/records.h"
#include "gateway/catalog/sqlite.h"

namespace crowfly::gateway {

// Gathers one bucket's objects and their layouts into a reply, inside its caller's transaction. An object whose layout
// is long, or past the reply's budget, goes without one.
class BatchPacker {
 public:
  BatchPacker(sql::Connection& db, const std::string& bucket);

  layout::BucketId bucket_id() const { return bucket_.id; }

  // From the columns key, size, etag, modified_at, version, row.
  void add(const sql::Query& object);
  void add_missing(std::string_view key);
  layout::BatchReply take() { return std::move(reply_); }

 private:
  std::string pieces_of(layout::RowId row, uint64_t size);

  sql::Connection& db_;
  const Bucket bucket_;
  layout::BatchReply reply_;
  size_t budget_bytes_;
};

}  // namespace crowfly::gateway
