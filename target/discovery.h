#pragma once

#include "target/admin_commands.h"

namespace crowfly::target {

// The part of a discovery controller's log that a Get Log Page command asks for.
AdminAnswer discovery_log(const nvme::Capsule& capsule, const Controller& controller, const std::list<Volume>& volumes);

}  // namespace crowfly::target
