#pragma once

#include <string_view>

namespace crowfly::gateway::access {

// Whether a pattern in lower case stands for an S3 action that AWS has and Crowfly lacks. A policy may name those, and
// they match no request. Knowing them is what tells them from a misspelt action.
bool matches_other_action(std::string_view pattern);

// Whether it is one of the services that a policy for S3 often also names, such as kms.
bool is_other_service(std::string_view name);

}  // namespace crowfly::gateway::access
