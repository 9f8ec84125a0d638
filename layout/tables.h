#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "layout/layout.h"

namespace crowfly::layout {

// Of each chunk of one shard.
struct ShardSums {
  std::span<const uint32_t> checksums;
  std::string tags;
};

// Records a shard's checksums in it, inline or by their table's digest. Returns the blocks to write at its
// table_offset(), if there are any. `sums` is by shard. A coded parity shard needs those of the data shards too.
std::vector<std::byte> record_sums(Segment& segment, size_t shard, std::span<const ShardSums> sums);

// Whether each shard has a table exactly where record_sums() would give it one. Other writers may differ.
bool has_usual_tables(const Segment& segment);

}  // namespace crowfly::layout
