#include "gateway/catalog/caches/recent_uses.h"

#include <algorithm>

namespace crowfly::gateway {
namespace {

constexpr size_t kMostUsesKept = 1 << 19;

}  // namespace

void RecentUses::note(layout::BucketId bucket, uint64_t clock, layout::RowId row) {
  const std::lock_guard lock(mutex_);
  uint64_t& latest = latest_[bucket];
  latest = std::clamp(latest + 1, clock + 1, clock + kCacheClockStep - 1);
  if (uses_.size() >= kMostUsesKept && !uses_.contains(row)) return;
  uint64_t& at = uses_[row];
  at = std::max(at, latest);
}

uint64_t RecentUses::last_use(layout::RowId row) const {
  const std::lock_guard lock(mutex_);
  const auto found = uses_.find(row);
  return found == uses_.end() ? 0 : found->second;
}

std::vector<RecentUses::Use> RecentUses::all() const {
  const std::lock_guard lock(mutex_);
  std::vector<Use> all;
  all.reserve(uses_.size());
  for (const auto& [row, at] : uses_) all.push_back({row, at});
  return all;
}

void RecentUses::forget(std::span<const Use> uses) {
  const std::lock_guard lock(mutex_);
  for (const auto& [row, at] : uses) {
    if (const auto found = uses_.find(row); found != uses_.end() && found->second == at) uses_.erase(found);
  }
}

}  // namespace crowfly::gateway
