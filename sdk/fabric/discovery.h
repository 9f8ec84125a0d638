#pragma once

#include <string>
#include <vector>

#include "sdk/fabric/queue.h"

namespace crowfly::fabric {

struct Discovery {
  // To each active namespace, by each port that its subsystem is listed on, whether or not that can be reached.
  std::vector<Address> paths;
  std::vector<std::string> failures;  // Of the referrals and subsystems that had to be left out.
};

// Asks a discovery controller, and those that it refers to, what this host may use. It blocks. Throws Error if the
// first does not answer.
Discovery discover(const Address& address, const ConnectOptions& options);

}  // namespace crowfly::fabric
