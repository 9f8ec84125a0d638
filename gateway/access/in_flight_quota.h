#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "gateway/access/decision.h"

namespace crowfly::gateway::access {

// Uploads through the gateway count in quotas when they commit. Until then this holds them, together, to one more
// quota's worth, or many that never ended could fill the pool. Any thread may call it.
class InFlightQuota {
 public:
  // They count for as long as the result lives. Throws Error.
  std::shared_ptr<void> admit(const BucketAccess& bucket, uint64_t bytes);

 private:
  std::mutex mutex_;
  std::map<std::string, uint64_t> arriving_;
};

}  // namespace crowfly::gateway::access
