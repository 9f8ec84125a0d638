#pragma once

#include <string_view>

namespace crowfly::gateway::access {

// Whether a pattern in lower case stands for an S3 action that AWS has and Crowfly lacks. A policy may name those, and
// they match no request. Knowing them is what tells them from a misspelt action.
bool matches_other_action(std::string_view pattern);

}  // namespace crowfly::gateway::access
