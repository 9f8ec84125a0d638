#pragma once

#include "sdk/fabric/nvme/link.h"

namespace crowfly::fabric {

// The LinkConnector for NVMe/TCP.
std::unique_ptr<Link> connect_tcp_link(const LinkRequest& request, PollSet& set);

}  // namespace crowfly::fabric
