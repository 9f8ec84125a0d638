#pragma once

#include <map>
#include <optional>
#include <set>

#include "crowfly/admin.h"
#include "layout/layout.h"
#include "layout/redundancy.h"

namespace crowfly::gateway {

// Chooses the segments to write again, so that one device comes to be as full as the pool. For one thread.
class Rebalancer {
 public:
  Rebalancer(layout::DeviceId device, const ClusterStatus& usage);

  layout::DeviceId device() const { return device_; }
  bool is_done() const { return excess_bytes_.at(device_) >= -tolerance_bytes_; }

  // The devices to keep the segment off, if it should be written again. It is then counted as moved.
  std::optional<std::set<layout::DeviceId>> move(const layout::Segment& segment, const layout::Scheme& scheme,
                                                 const layout::Pool& pool, const std::set<layout::DeviceId>& down);

 private:
  layout::DeviceId device_;
  std::map<layout::DeviceId, int64_t> excess_bytes_;  // Over each one's share.
  int64_t tolerance_bytes_ = 0;
};

}  // namespace crowfly::gateway
