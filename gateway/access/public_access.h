#pragma once

#include <optional>
#include <string>

namespace crowfly::gateway::access {

// The two flags of a bucket's public access block that are not about ACLs.
struct PublicAccess {
  // From the bucket's setting, which is the document as S3 gives it, or nothing for a new bucket's.
  static PublicAccess of(const std::optional<std::string>& setting);

  bool blocks_policies = true;
  bool restricts_buckets = true;
};

}  // namespace crowfly::gateway::access
