#pragma once

#include <functional>
#include <optional>
#include <span>
#include <stop_token>

#include "layout/layout.h"
#include "sdk/engine/chunk_source.h"
#include "sdk/engine/table_cache.h"

namespace crowfly::engine {

// Reads whole chunks of a segment's shards from a source, and verifies them. It is cheap to copy. What it refers to
// must outlive its reads.
struct ShardReader {
  using TableDone = std::function<void(TableCache::Table, std::exception_ptr)>;

  // `bytes` end on a chunk boundary or at the shard's end; `landing` has room for them in the source's blocks.
  void read(size_t shard, uint64_t offset, uint64_t bytes, std::span<std::byte> landing, bool fails_fast,
            Done done) const;

  // The table of `shard`, from the extent of `holder`: that shard itself, or a parity shard.
  void read_table(size_t shard, size_t holder, bool fails_fast, TableDone done) const;

  bool has_table(size_t shard) const { return !segment.shards[shard].table_digest.empty(); }
  TableCache::Table cached_table(size_t shard) const;

  // Null if they are right. Requires `table` if the shard has one.
  std::exception_ptr verify(size_t shard, uint64_t offset, std::span<const std::byte> bytes,
                            const TableCache::Table& table) const;

  // After bytes failed their checksum: the reader to try them with again, if they came through a cache.
  std::optional<ShardReader> past_cache(size_t shard, uint64_t offset, std::span<std::byte> blocks) const;

  // Tells the source of an error, and passes that on.
  std::exception_ptr noted(std::exception_ptr error) const;

  ChunkSource& source;
  TableCache& tables;
  const std::stop_token& stop;
  const layout::BlobVersion& blob;
  const layout::Segment& segment;
  Share share{};
};

// ShardReader::read in memory that the caller provides: chunks, and their table, which are read side by side.
// `done` may destroy it, or start it again.
class ShardRead {
 public:
  void start(const ShardReader& reader, size_t shard, uint64_t offset, uint64_t bytes, std::span<std::byte> landing,
             bool fails_fast, Done done);
  const TableCache::Table& table() const { return table_; }  // Once it has succeeded.

 private:
  void end_step(const std::exception_ptr& failure);

  std::optional<ShardReader> reader_;
  size_t shard_ = 0;
  uint64_t offset_ = 0;
  std::span<const std::byte> bytes_;
  std::span<std::byte> blocks_;
  bool fails_fast_ = false;
  Done done_;
  TableCache::Table table_;
  int steps_left_ = 0;
  std::exception_ptr error_;
};

}  // namespace crowfly::engine
