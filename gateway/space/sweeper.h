#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <map>

#include "gateway/catalog/catalog.h"
#include "gateway/cluster/clock.h"
#include "layout/lease.h"

namespace crowfly::gateway {

// Frees retired space and ends lapsed reservations. It acts only on what it has itself seen unchanged for a whole
// lease, on its own clock, so neither restarts nor the wall clock can make it act early.
class Sweeper {
 public:
  // `longest_lease` is the longest that an earlier gateway may have granted.
  Sweeper(SpaceCatalog& space, ClusterCatalog& cluster, Clock clock, std::chrono::milliseconds lease,
          std::chrono::milliseconds longest_lease);

  Task<> sweep();
  layout::Instant reclaimed_by() const { return reclaimed_by_; }  // All that it has seen. Any thread may ask.

 private:
  struct Sighting {
    layout::Instant at;
    uint64_t number;  // The latest ticket, or a reservation's renewals.
  };

  SpaceCatalog& space_;
  ClusterCatalog& cluster_;
  const Clock clock_;
  const std::chrono::milliseconds lease_;
  const layout::Instant earlier_leases_end_;
  std::atomic<layout::Instant> reclaimed_by_{earlier_leases_end_};
  bool lease_recorded_ = false;
  std::deque<Sighting> tickets_;
  uint64_t last_ticket_ = 0;
  std::map<ReservationId, Sighting> reservations_;
};

}  // namespace crowfly::gateway
