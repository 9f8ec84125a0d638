#pragma once

#include <map>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "layout/ids.h"

namespace crowfly::gateway {

// A write advances its cache bucket's clock by this much, which leaves room to order the reads between two writes.
inline constexpr uint64_t kCacheClockStep = 1 << 20;

// The reads of cached objects that this gateway has served, and that the catalog does not know of yet. Any thread may
// call it.
class RecentUses {
 public:
  struct Use {
    layout::RowId row{};
    uint64_t at = 0;  // On its bucket's clock.
  };

  void note(layout::BucketId bucket, uint64_t clock, layout::RowId row);  // Past a bound, new rows are dropped.
  uint64_t last_use(layout::RowId row) const;                             // 0 if there is none.
  std::vector<Use> all() const;
  void forget(std::span<const Use> uses);  // But for those that have been read again since.

 private:
  mutable std::mutex mutex_;
  std::unordered_map<layout::RowId, uint64_t> uses_;
  std::map<layout::BucketId, uint64_t> latest_;
};

}  // namespace crowfly::gateway
