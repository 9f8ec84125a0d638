#pragma once

#include <vector>

#include "target/controllers.h"

namespace crowfly::target {

struct AdminAnswer {
  Answer answer;
  std::vector<std::byte> data;  // For the host.
};

// Runs a command of the admin queue other than Connect and Asynchronous Event Request.
AdminAnswer run_admin_command(const nvme::Capsule& capsule, Controller& controller, Controllers& controllers);

// The part of a discovery controller's log that a Get Log Page command asks for.
AdminAnswer discovery_log(const nvme::Capsule& capsule, const Controller& controller, const std::list<Volume>& volumes);

}  // namespace crowfly::target
