#pragma once

#include <functional>
#include <memory>

#include "sdk/fabric/nvme/ana.h"
#include "sdk/fabric/nvme/link.h"
#include "sdk/fabric/queue.h"

namespace crowfly::fabric {

// An enabled controller with both of its queues connected and idle.
struct Association {
  nvme::AnaLog ana;  // Before the links, which may write its page until they close.
  std::unique_ptr<Link> admin;
  std::unique_ptr<Link> io;  // Declared last to close first: targets let I/O go on after the admin queue closes.
  Controller controller;
  Limits limits;
  Health health;
};

// Connects, enables and identifies a controller, within options.connect_timeout. Throws Error.
Association associate(const Address& address, const ConnectOptions& options, LinkConnector connector,
                      platform::PollSet& set);

// Runs an admin command that returns so many bytes. They are valid until the next call. Throws Error.
using ReadPage = std::function<std::span<const std::byte>(const std::string& step, const nvme::Capsule&, size_t bytes)>;

// Connects and enables a controller with no I/O queue, for as long as `visit` runs. Throws Error.
void visit_controller(const Address& address, const ConnectOptions& options, LinkConnector connector,
                      const std::function<void(const ReadPage&)>& visit);

// Asks to add a queue that cannot exist to another host's controller, and returns the answer. Throws Error.
nvme::Response send_probe(const Address& address, const Controller& controller, const ConnectOptions& options,
                          LinkConnector connector);

}  // namespace crowfly::fabric
