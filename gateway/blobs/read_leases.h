#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "gateway/catalog/space/space_catalog.h"
#include "gateway/cluster/clock.h"

namespace crowfly::gateway {

// One version of an object, as the gateway itself reads it.
struct LeasedLayout {
  Resolved resolved;
  std::atomic<layout::Instant> leased_at;
};

// The gateway reads under leases as any client does. Any thread may call it.
class ReadLeases {
 public:
  ReadLeases(SpaceCatalog& catalog, Clock clock, std::chrono::milliseconds lease)
      : catalog_(catalog), clock_(std::move(clock)), lease_(lease) {}

  layout::Instant now() const { return clock_(); }
  std::chrono::milliseconds lease() const { return lease_; }

  // Whether the reads of it that have completed count as they are. If not, they count once hold() has succeeded.
  bool is_current(const LeasedLayout& leased) const;
  Task<> hold(LeasedLayout& leased);
  Task<> settle(LeasedLayout& leased, Future<> read);  // Returns once the read has succeeded, and counts.

  // While it lives, hold_kept() holds it, since a slow client may take many leases over one buffer.
  void keep(const std::shared_ptr<LeasedLayout>& leased);
  Task<> hold_kept();

 private:
  SpaceCatalog& catalog_;
  const Clock clock_;
  const std::chrono::milliseconds lease_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<LeasedLayout>> kept_;
};

}  // namespace crowfly::gateway
