// What a policy must meet when it is set, besides being readable: that its statements can match. A Deny with a slip in
// it would otherwise deny nothing. Stored policies are not held to this, since refusing one would lock its users out.
#pragma once

#include <set>

#include "gateway/access/policy/policy.h"

namespace crowfly::gateway::access {

// `bucket` is the one whose policy it is, if it is not a key's. Throws Error, naming what can never match. Gives the
// accounts and keys that the policy names, for the caller to look up; a key may come without its account.
std::set<Policy::Principal> check_policy(const Policy& policy, std::optional<std::string_view> bucket);

}  // namespace crowfly::gateway::access
