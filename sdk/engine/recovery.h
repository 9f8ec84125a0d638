#pragma once

#include <exception>
#include <span>

#include "layout/plan.h"
#include "sdk/engine/engine.h"
#include "sdk/engine/shard_reader.h"

namespace crowfly::engine {

// Delivers the transfers of one stripe that have an error, from the segment's other shards. Those that succeeded in
// place are not fetched again. Requires the worker's thread, that none is in flight, and that all outlive `done`.
void recover(Worker& worker, const ShardReader& reader, const Read& read, std::span<const layout::Transfer> stripe,
             std::span<const std::exception_ptr> errors, Done done);

// The shard that a transfer is read from first: its own, or one of its copies, so that a long read uses them all.
size_t first_choice(const layout::Transfer& transfer);

}  // namespace crowfly::engine
