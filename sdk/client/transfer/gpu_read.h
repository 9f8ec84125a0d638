#pragma once

// Reads into GPU memory. A stage is filled as any host buffer is, by either path, and so is verified before it is
// copied. Meanwhile the reads of the other stages are in flight.

#include <memory>
#include <span>

#include "sdk/client/transfer/open_object.h"

namespace crowfly::client {

// Both refuse a bad range or address before any byte moves.
void read_to_gpu(OpenObject& object, std::span<const GpuReadRange> ranges, const std::stop_token& stop,
                 const Progress& progress);
std::unique_ptr<Operation> start_read_to_gpu(std::shared_ptr<OpenObject> object, std::span<const GpuReadRange> ranges,
                                             const std::stop_token& stop);

}  // namespace crowfly::client
