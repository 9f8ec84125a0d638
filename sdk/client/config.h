#pragma once

#include <string>

#include "crowfly/config.h"

namespace crowfly::client {

// As Config::from_environment, for a second server beside the one that the environment is set up for. Its endpoint, its
// STS endpoint and its keys come from the profile alone, so that neither server is sent what belongs to the other.
Config config_of_other_server(const std::string& profile);

}  // namespace crowfly::client
