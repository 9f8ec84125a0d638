#pragma once

#include "gateway/catalog/maintenance/maintenance_catalog.h"
#include "gateway/cluster/clock.h"
#include "platform/async/task.h"

namespace crowfly::gateway {

// Carries out buckets' lifecycle rules, in passes over the keys that they cover. A restart begins a new pass.
class LifecycleRunner {
 public:
  LifecycleRunner(MaintenanceCatalog& catalog, Clock clock) : catalog_(catalog), clock_(std::move(clock)) {}

  // A bounded share of a pass, or nothing while it rests between two. For one caller at a time.
  Task<> run_once(WallTime now);

 private:
  MaintenanceCatalog& catalog_;
  const Clock clock_;
  LifecycleCursor cursor_;
  layout::Instant searching_{};
  layout::Instant rests_until_{};
  size_t removed_ = 0;
};

}  // namespace crowfly::gateway
