// Which requests the conditions of a policy's statement can match.
#pragma once

#include <set>

#include "gateway/access/policy.h"

namespace crowfly::gateway::access {

// Whether requests for the action can have the fact.
bool applies_to(const Fact& fact, std::string_view action);

// Throws Error for a value that its key never has, and for conditions that no value meets. Adds the accounts and keys
// that they name.
void check_conditions(const Policy::Statement& statement, std::set<Policy::Principal>& named);

}  // namespace crowfly::gateway::access
