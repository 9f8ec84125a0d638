#include "sdk/engine/shard_reader.h"

#include <algorithm>
#include <utility>

#include "layout/checksum.h"
#include "layout/crc.h"

namespace crowfly::engine {
namespace {

std::exception_ptr corrupt(const layout::Extent& extent, const std::string& what, uint64_t offset) {
  return std::make_exception_ptr(Error(Fault::corrupt, extent.device,
                                       what + " at block " +
                                           std::to_string(extent.first_block + offset / layout::kBlockBytes) +
                                           " does not match its checksum; the stored bytes are damaged, so check the "
                                           "drive"));
}

}  // namespace

void ShardRead::start(const ShardReader& reader, size_t shard, uint64_t offset, uint64_t bytes,
                      std::span<std::byte> landing, bool fails_fast, Done done) {
  reader_.emplace(reader);
  shard_ = shard;
  offset_ = offset;
  bytes_ = landing.first(bytes);
  blocks_ = landing.first(layout::round_up(bytes, reader.source.block_bytes()));
  fails_fast_ = fails_fast;
  done_ = std::move(done);
  table_ = reader.cached_table(shard);
  steps_left_ = 1;
  if (reader.has_table(shard) && !table_) {
    ++steps_left_;
    reader.read_table(shard, shard, fails_fast, [this](TableCache::Table table, const std::exception_ptr& error) {
      table_ = std::move(table);
      end_step(error);
    });
  }
  reader.source.fetch({reader.blob, reader.segment, shard, offset, blocks_, fails_fast, reader.stop, reader.share},
                      [this](const std::exception_ptr& error) { end_step(reader_->noted(error)); });
}

void ShardRead::end_step(const std::exception_ptr& failure) {
  if (failure) error_ = failure;
  if (--steps_left_ > 0) return;
  if (const auto damage = error_ ? nullptr : reader_->verify(shard_, offset_, bytes_, table_)) {
    if (const auto again = reader_->past_cache(shard_, offset_, blocks_)) {
      return start(*again, shard_, offset_, bytes_.size(), blocks_, fails_fast_, std::exchange(done_, nullptr));
    }
    error_ = reader_->noted(damage);
  }
  std::exchange(done_, nullptr)(std::exchange(error_, nullptr));
}

void ShardReader::read(size_t shard, uint64_t offset, uint64_t bytes, std::span<std::byte> landing, bool fails_fast,
                       Done done) const {
  const auto own = std::make_shared<ShardRead>();
  own->start(*this, shard, offset, bytes, landing, fails_fast,
             [own, done = std::move(done)](const std::exception_ptr& error) { done(error); });
}

TableCache::Table ShardReader::cached_table(size_t shard) const {
  TableCache::Table table = has_table(shard) ? tables.find(segment.shards[shard].table_digest) : nullptr;
  // A writer could have named the digest of a table of another length.
  return table && table->size() * sizeof(uint32_t) == segment.table_bytes(shard) ? std::move(table) : nullptr;
}

void ShardReader::read_table(size_t shard, size_t holder, bool fails_fast, TableDone done) const {
  const size_t bytes = segment.table_bytes(shard);
  const uint64_t offset = holder == shard ? segment.table_offset(shard) : segment.spare_table_offset(shard);
  const layout::Extent& extent = segment.shards[holder].extent;
  const auto raw = std::make_shared<std::vector<std::byte>>(layout::round_up(bytes, source.block_bytes()));
  auto arrived = [reader = *this, shard, holder, fails_fast, &extent, offset, bytes, raw,
                  done = std::move(done)](std::exception_ptr error) {
    const std::string& digest = reader.segment.shards[shard].table_digest;
    const auto packed = std::span(*raw).first(bytes);
    if (!error && layout::checksum(layout::Algorithm::sha256, packed).digest != digest) {
      if (const auto again = reader.past_cache(holder, offset, *raw))
        return again->read_table(shard, holder, fails_fast, done);
      error = corrupt(extent, "the checksum table", offset);
    }
    if (error) return done(nullptr, reader.noted(error));
    const auto table = std::make_shared<std::vector<uint32_t>>(layout::unpack_checksums(platform::chars_of(packed)));
    reader.tables.add(digest, table);
    done(table, nullptr);
  };
  source.fetch({blob, segment, holder, offset, *raw, fails_fast, stop, share}, std::move(arrived));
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

std::optional<ShardReader> ShardReader::past_cache(size_t shard, uint64_t offset, std::span<std::byte> blocks) const {
  ChunkSource* origin = source.discard({blob, segment, shard, offset, blocks, /*fails_fast=*/false, stop, share});
  if (origin == nullptr) return std::nullopt;
  return ShardReader{*origin, tables, stop, blob, segment, share};
}

std::exception_ptr ShardReader::noted(std::exception_ptr error) const {
  if (error) source.note_failure(blob, error);
  return error;
}

}  // namespace crowfly::engine
