#pragma once

#include <string>
#include <vector>

#include "gateway/space/own_controllers.h"
#include "protocol/data/messages.h"
#include "sdk/fabric/fence.h"

namespace crowfly::gateway {

// A path that the gateway was configured with, or serves itself. The fence connects to no other.
struct FencePath {
  struct Suspect {
    fabric::Controller controller;
    OwnControllers::Time made_before;
  };

  layout::ClusterId cluster;
  protocol::Device device;
  std::string url;
  bool is_embedded = false;
  std::string host_nqn;  // To connect under. Empty for a random one.

  // From the list as clients get it. The embedded target's devices are those with a `host_nqn`.
  static std::vector<FencePath> all_of(const protocol::DeviceList& list, const std::string& host_nqn,
                                       const std::string& embedded_host_nqn);

  // Whether this path's target can speak for the controller.
  bool covers(const protocol::Controller& controller) const;

  // Checks that the path still leads to the device, and probes. It blocks. Throws std::runtime_error.
  std::vector<fabric::Finding> visit(const std::vector<Suspect>& suspects, const OwnControllers& own,
                                     fabric::ConnectOptions options) const;
};

}  // namespace crowfly::gateway
