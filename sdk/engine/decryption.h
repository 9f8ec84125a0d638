#pragma once

#include <exception>
#include <span>

#include "layout/plan.h"
#include "sdk/engine/table_cache.h"

namespace crowfly::engine {

// Decrypts verified chunks of a transfer, which start at `shard_offset`, into `out`, which may be where they are. With
// `tags`, which are its Read's, it gives the chunks as they are and notes their tags there. Requires the shard's table,
// if it has one. Null unless a chunk is not authentic; the error then names `device`.
std::exception_ptr decrypt(const layout::Transfer& transfer, const TableCache::Table& table, uint64_t shard_offset,
                           std::span<const std::byte> chunks, std::byte* out, std::span<layout::Tag> tags,
                           layout::DeviceId device);

}  // namespace crowfly::engine
