#pragma once

#include <memory>

#include "sdk/fabric/nvme/link.h"
#include "sdk/fabric/queue.h"

namespace crowfly::fabric {

// A Queue on an NVMe-oF controller, over any transport. Throws Error.
std::unique_ptr<Queue> connect_controller(const Address& address, const ConnectOptions& options,
                                          LinkConnector connector);

}  // namespace crowfly::fabric
