#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "gateway/error.h"
#include "platform/dates.h"

namespace crowfly::gateway::api {

// What the signer of a browser's form lets it upload. Faults are thrown as Error.
struct FormPolicy {
  struct Condition {
    std::string field;  // In lower case.
    std::string value;
    bool is_prefix = false;
  };

  static FormPolicy parse(std::string_view base64);

  // Throws unless the policy is in date, each condition holds, and each field has a condition. `fields` has one for
  // each name, in lower case, and includes the bucket.
  void check(const Fields& fields, platform::Seconds now) const;

  platform::Seconds expires_at;
  std::vector<Condition> conditions;
  uint64_t least_bytes = 0;
  uint64_t most_bytes = UINT64_MAX;
};

}  // namespace crowfly::gateway::api
