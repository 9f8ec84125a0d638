#include "sdk/engine/shard_reader.h"

#include <algorithm>

#include "layout/checksum.h"
#include "layout/crc.h"
#include "sdk/engine/worker.h"

namespace crowfly::engine {
namespace {

using layout::kBlockBytes;

std::exception_ptr corrupt(const layout::Extent& extent, const std::string& what, uint64_t offset) {
  return std::make_exception_ptr(Error(Fault::corrupt, extent.device,
                                       what + " at block " + std::to_string(extent.first_block + offset / kBlockBytes) +
                                           " does not match its checksum; the stored bytes are damaged, so check the "
                                           "drive"));
}

// Chunks, and their table, which are read side by side.
struct Arrival {
  void end_step(const std::exception_ptr& failure) {
    if (failure) error = failure;
    if (--steps_left > 0) return;
    done(error ? error : reader.noted(reader.verify(shard, offset, bytes, table)));
  }

  ShardReader reader;
  size_t shard;
  uint64_t offset;
  std::span<const std::byte> bytes;
  Done done;
  TableCache::Table table;
  int steps_left = 1;
  std::exception_ptr error;
};

}  // namespace

void ShardReader::read(size_t shard, uint64_t offset, uint64_t bytes, std::span<std::byte> landing, bool is_hasty,
                       Done done) const {
  const auto arrival =
      std::make_shared<Arrival>(Arrival{*this, shard, offset, landing.first(bytes), std::move(done), {}});
  arrival->table = cached_table(shard);
  if (has_table(shard) && !arrival->table) {
    ++arrival->steps_left;
    read_table(shard, shard, is_hasty, [arrival](TableCache::Table table, const std::exception_ptr& error) {
      arrival->table = std::move(table);
      arrival->end_step(error);
    });
  }
  const layout::Extent& extent = segment.shards[shard].extent;
  worker.enqueue(
      extent.device,
      {fabric::Opcode::read, extent.offset_bytes() + offset, landing.first(layout::round_up(bytes, kBlockBytes)),
       [arrival](const std::exception_ptr& error) { arrival->end_step(arrival->reader.noted(error)); }, stop,
       is_hasty});
}

TableCache::Table ShardReader::cached_table(size_t shard) const {
  return has_table(shard) ? tables.find(segment.shards[shard].table_digest) : nullptr;
}

void ShardReader::read_table(size_t shard, size_t holder, bool is_hasty, TableDone done) const {
  const size_t bytes = segment.shard_chunks(shard) * sizeof(uint32_t);
  const uint64_t offset = holder == shard ? segment.table_offset(shard) : segment.spare_table_offset(shard);
  const layout::Extent& extent = segment.shards[holder].extent;
  const auto raw = std::make_shared<std::vector<std::byte>>(layout::round_up(bytes, kBlockBytes));
  auto arrived = [reader = *this, shard, &extent, offset, bytes, raw,
                  done = std::move(done)](std::exception_ptr error) {
    const std::string& digest = reader.segment.shards[shard].table_digest;
    const auto packed = std::span(*raw).first(bytes);
    if (!error && layout::checksum(layout::Algorithm::sha256, packed).digest != digest) {
      error = corrupt(extent, "the checksum table", offset);
    }
    if (error) return done(nullptr, reader.noted(error));
    const auto table = std::make_shared<std::vector<uint32_t>>(layout::unpack_checksums(layout::chars_of(packed)));
    reader.tables.add(digest, table);
    done(table, nullptr);
  };
  worker.enqueue(extent.device,
                 {fabric::Opcode::read, extent.offset_bytes() + offset, *raw, std::move(arrived), stop, is_hasty});
}

std::exception_ptr ShardReader::verify(size_t shard, uint64_t offset, std::span<const std::byte> bytes,
                                       const TableCache::Table& table) const {
  const std::vector<uint32_t>& checksums = table ? *table : segment.shards[shard].checksums;
  for (uint64_t at = 0; at < bytes.size(); at += segment.chunk_bytes) {
    const uint64_t chunk = (offset + at) / segment.chunk_bytes;
    const auto part = bytes.subspan(at, std::min<uint64_t>(segment.chunk_bytes, bytes.size() - at));
    if (chunk >= checksums.size() || layout::crc32c(part) != checksums[chunk]) {
      return corrupt(segment.shards[shard].extent, "the chunk", offset + at);
    }
  }
  return nullptr;
}

std::exception_ptr ShardReader::noted(std::exception_ptr error) const {
  if (error && worker.options().on_damage && error_in(error).shows_damage()) worker.options().on_damage(blob);
  return error;
}

}  // namespace crowfly::engine
