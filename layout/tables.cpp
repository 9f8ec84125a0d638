#include "layout/tables.h"

#include <algorithm>

#include "layout/checksum.h"
#include "platform/text.h"

namespace crowfly::layout {
namespace {

bool needs_table(const Segment& segment, size_t shard) { return segment.shard_chunks(shard) > kMaxInlineChecksums; }

std::string table_of(const ShardSums& sums) { return pack_checksums(sums.checksums) + sums.tags; }

}  // namespace

std::vector<std::byte> record_sums(Segment& segment, size_t shard, std::span<const ShardSums> sums) {
  Shard& recorded = segment.shards[shard] = Shard{segment.shards[shard].extent};
  if (!needs_table(segment, shard)) {
    recorded.checksums.assign(sums[shard].checksums.begin(), sums[shard].checksums.end());
    recorded.tags = sums[shard].tags;
    return {};
  }
  const std::string table = table_of(sums[shard]);
  recorded.table_digest = checksum(Algorithm::sha256, platform::bytes_of(table)).digest;
  const uint64_t offset = segment.table_offset(shard);
  std::vector<std::byte> blocks(segment.shard_blocks(shard) * kBlockBytes - offset);
  std::ranges::copy(platform::bytes_of(table), blocks.begin());
  const size_t spares = segment.is_coded() && shard >= segment.data_shards() ? segment.data_shards() : 0;
  for (size_t spare = 0; spare < spares && needs_table(segment, spare); ++spare) {
    std::ranges::copy(platform::bytes_of(table_of(sums[spare])), &blocks[segment.spare_table_offset(spare) - offset]);
  }
  return blocks;
}

bool has_usual_tables(const Segment& segment) {
  for (size_t shard = 0; shard < segment.shards.size(); ++shard) {
    if (segment.shards[shard].table_digest.empty() == needs_table(segment, shard)) return false;
  }
  return true;
}

}  // namespace crowfly::layout
