#pragma once

#include "sdk/fabric/nvme/link.h"

namespace crowfly::fabric {

// The LinkConnector for NVMe/RDMA.
std::unique_ptr<Link> connect_rdma_link(const LinkRequest& request, platform::PollSet& set);

}  // namespace crowfly::fabric
