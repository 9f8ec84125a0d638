#include "gateway/access/in_flight_quota.h"

#include <fmt/format.h>

namespace crowfly::gateway::access {

std::shared_ptr<void> InFlightQuota::admit(const BucketAccess& bucket, uint64_t bytes) {
  if (bucket.byte_quotas.empty() || bytes == 0) return nullptr;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [whose, quota] : bucket.byte_quotas) {
      const auto others = arriving_.find(whose);
      if (others == arriving_.end() || others->second + bytes <= quota) continue;
      throw Error(Code::quota_exceeded,
                  fmt::format("The {} has a quota of {} bytes, and uploads of {} bytes are under way.", whose, quota,
                              others->second));
    }
    for (const auto& [whose, quota] : bucket.byte_quotas) arriving_[whose] += bytes;
  }
  return {nullptr, [this, quotas = bucket.byte_quotas, bytes](void*) {
            const std::lock_guard lock(mutex_);
            for (const auto& [whose, quota] : quotas) {
              arriving_[whose] -= bytes;
              if (arriving_[whose] == 0) arriving_.erase(whose);
            }
          }};
}

}  // namespace crowfly::gateway::access
