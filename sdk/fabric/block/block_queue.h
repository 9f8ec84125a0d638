#pragma once

#include <memory>

#include "sdk/fabric/queue.h"

namespace crowfly::fabric {

// A Queue on a local file or block device. It takes no lock. Throws Error.
std::unique_ptr<Queue> open_block_queue(const Address& address, const ConnectOptions& options);

}  // namespace crowfly::fabric
