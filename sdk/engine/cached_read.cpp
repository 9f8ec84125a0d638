#include "sdk/engine/cached_read.h"

#include <algorithm>

#include "sdk/engine/decryption.h"
#include "sdk/engine/recovery.h"
#include "sdk/engine/worker.h"
#include "sdk/fabric/block/device_file.h"

namespace crowfly::engine {

bool read_cached(const layout::Layout& layout, uint64_t offset, std::span<std::byte> buffer,
                 const std::vector<std::unique_ptr<Worker>>& workers, TableCache& tables) {
  static const std::stop_token kNoStop;
  for (const layout::Transfer& transfer : layout::plan(layout, offset, buffer.size())) {
    const size_t shard = first_choice(transfer);
    const layout::Extent& extent = transfer.segment->shards[shard].extent;
    Worker& worker = writer_of(extent.device, workers);
    const auto file = worker.file_of(extent.device);
    if (!file) return false;
    const ShardReader reader{worker, tables, kNoStop, *transfer.blob, *transfer.segment};
    const TableCache::Table table = reader.cached_table(shard);
    if (reader.has_table(shard) && !table) return false;

    const std::span<std::byte> wanted = buffer.subspan(transfer.buffer_offset, transfer.wanted);
    const bool is_whole = transfer.wanted == transfer.bytes;
    const auto bounce = is_whole ? nullptr : std::make_unique_for_overwrite<std::byte[]>(transfer.bytes);
    const std::span<std::byte> chunks = is_whole ? wanted : std::span(bounce.get(), transfer.bytes);
    if (file->read_cached(extent.offset_bytes() + transfer.shard_offset, chunks) != 0 ||
        reader.verify(shard, transfer.shard_offset, chunks, table) ||
        (transfer.segment->is_encrypted &&
         decrypt(transfer, table, transfer.shard_offset, chunks, chunks.data(), {}, extent.device))) {
      return false;
    }
    if (!is_whole) std::ranges::copy(chunks.subspan(transfer.skipped, transfer.wanted), wanted.begin());
    worker.count(fabric::Transport::block, transfer.device_bytes());
  }
  return true;
}

}  // namespace crowfly::engine
