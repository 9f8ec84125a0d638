#pragma once

// Every bucket has ACLs disabled: its owner has full control of it and of its objects, and only a policy gives anyone
// else any.

#include <string_view>

#include "gateway/access/policy/policy.h"

namespace crowfly::gateway::api {

// x-amz-acl, x-amz-grant-* and x-amz-object-ownership.
bool is_acl_header(std::string_view name);
bool is_grant_header(std::string_view name);

// Whether a header gives the owner full control, and nothing to anyone else.
bool is_owner_full_control(std::string_view name, std::string_view value, const access::Account& owner);
Error acls_are_disabled();

// Throws Error unless it asks, of a new object or bucket, for what is so anyway.
void check_acl_header(std::string_view name, std::string_view value, bool is_of_bucket, const access::Account& owner);

// Throws Error unless it is BucketOwnerEnforced. False if it is not one of S3's values at all.
bool check_object_ownership(std::string_view value);

}  // namespace crowfly::gateway::api
