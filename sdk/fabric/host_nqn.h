#pragma once

#include <string>

namespace crowfly::fabric {

// What a setting stands for: "node" is the name in /etc/nvme/hostnqn, and any other is itself. Throws Error.
std::string host_nqn_for(const std::string& setting);

}  // namespace crowfly::fabric
