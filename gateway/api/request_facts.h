#pragma once

#include "gateway/api/authorise.h"

namespace crowfly::gateway::api {

// The values that a request gives one of a policy's condition keys. `caller` is the call's, or that one's parent.
// `bucket` is null for an action on none.
std::vector<std::string> fact_of(const Call& call, const access::Caller* caller, const access::BucketAccess* bucket,
                                 const Ask& ask, const access::Fact& fact);

}  // namespace crowfly::gateway::api
