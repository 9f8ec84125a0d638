#pragma once

#include "sdk/fabric/nvme/link.h"

namespace crowfly::fabric {

// The LinkConnector for NVMe/TCP.
std::unique_ptr<Link> connect_tcp_link(const LinkRequest& request, platform::PollSet& set);

// The same over a non-blocking socket that is already connected.
std::unique_ptr<Link> open_tcp_link(platform::Descriptor socket, const LinkRequest& request, platform::PollSet& set);

}  // namespace crowfly::fabric
