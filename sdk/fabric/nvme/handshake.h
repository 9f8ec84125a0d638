#pragma once

#include <memory>

#include "sdk/fabric/nvme/link.h"
#include "sdk/fabric/queue.h"

namespace crowfly::fabric {

// An enabled controller with both of its queues connected and idle.
struct Association {
  std::unique_ptr<Link> admin;
  std::unique_ptr<Link> io;  // Declared last to close first: targets let I/O go on after the admin queue closes.
  Controller controller;
  Limits limits;
  Health health;
};

// Connects, enables and identifies a controller, within options.connect_timeout. Throws Error.
Association associate(const Address& address, const ConnectOptions& options, LinkConnector connector, PollSet& set);

// Asks to add a queue that cannot exist to another host's controller, and returns the answer. Throws Error.
nvme::Response send_probe(const Address& address, const Controller& controller, const ConnectOptions& options,
                          LinkConnector connector);

}  // namespace crowfly::fabric
