#pragma once

#include <exception>
#include <span>

#include "layout/plan.h"
#include "sdk/engine/shard_reader.h"

namespace crowfly::engine {

// Fills in the transfers of one stripe that have an error, from the segment's other shards. Those that succeeded are in
// `buffer` already, and are not read again. Requires that none is in flight, and that all outlive `done`.
// What it fills in is decrypted, unless `tags` says otherwise as a Read's does.
void recover(const ShardReader& reader, std::span<const layout::Transfer> stripe,
             std::span<const std::exception_ptr> errors, std::span<std::byte> buffer, std::span<layout::Tag> tags,
             Done done);

// The shard that a transfer is read from first: its own, or one of its copies, so that a long read uses them all.
size_t first_choice(const layout::Transfer& transfer);

}  // namespace crowfly::engine
