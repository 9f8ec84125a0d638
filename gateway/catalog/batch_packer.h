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
  BatchPacker(sql::Connection& db, const BucketName& bucket, const BatchFilter& filter);

  layout::BucketId bucket_id() const { return bucket_.id; }

  // From the columns key, size, etag, modified_at, version, row, tags, encryption.
  void add(const sql::Query& object);
  void add_missing(std::string_view key);
  layout::BatchReply take() { return std::move(reply_); }

 private:
  bool gives_layout(const sql::Query& object) const;
  std::string pieces_of(layout::RowId row, uint64_t size, bool is_encrypted);

  sql::Connection& db_;
  const Bucket bucket_;
  const BatchFilter& filter_;
  layout::BatchReply reply_;
  size_t budget_bytes_;
};

}  // namespace crowfly::gateway
