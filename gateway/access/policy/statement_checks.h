// Which requests the resources and conditions of a policy's statement can match.
#pragma once

#include <optional>
#include <set>
#include <string_view>

#include "gateway/access/policy/policy.h"

namespace crowfly::gateway::access {

struct ResourceKinds {
  bool service = false;  // As ListBuckets asks for.
  bool buckets = false;
  bool objects = false;
};

// `bucket` is the only one that can be asked about, if there is one. The pattern has no ARN's prefix.
ResourceKinds kinds_matching(std::string_view pattern, std::optional<std::string_view> bucket);

// Throws Error for a resource that matches nothing.
ResourceKinds check_resources(const Policy::Statement& statement, std::optional<std::string_view> bucket);

// A key can hold a URL or end in a blank, but in a policy those are slips. Throws Error, which starts with `named`.
void check_spelling(std::string_view pattern, const std::string& named);

// Whether requests for the action can have the fact.
bool applies_to(const Fact& fact, std::string_view action);

// Throws Error for a value that its key never has, and for conditions that no value meets. Adds the accounts and keys
// that they name.
void check_conditions(const Policy::Statement& statement, std::set<Policy::Principal>& named);

}  // namespace crowfly::gateway::access
