#pragma once

#include <string>

namespace crowfly::gateway::access {

inline constexpr size_t kMaxBucketNameBytes = 63;

// Whether a bucket can be made with that name.
bool is_bucket_name(const std::string& name);

}  // namespace crowfly::gateway::access
