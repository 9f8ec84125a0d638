#pragma once

#include "gateway/admin/metrics.h"
#include "gateway/catalog/catalog.h"
#include "gateway/space/roster.h"
#include "sdk/engine/engine.h"

namespace crowfly::gateway {

class Arenas;
class Repairer;
class RollbackDetector;
class Snapshotter;

// How the cluster is doing. Any thread may call it.
struct Vitals {
  // By what the gateway last saw of each device, so that it waits for none.
  Task<layout::Status> at_a_glance() const;
  // What `crowfly admin status` shows. It connects to any device that the gateway is not connected to.
  Task<layout::Status> afresh() const;
  // Why requests should go elsewhere. Empty if the gateway is ready for them.
  Task<std::string> unreadiness() const;

  Catalog& catalog;
  engine::Engine& engine;
  Arenas& arenas;
  const Metrics& metrics;
  const Roster& roster;
  const Repairer& repairer;
  Snapshotter& snapshotter;
  RollbackDetector& rollbacks;
  std::chrono::milliseconds lease;

 private:
  Task<layout::Status> despite_damage(Task<layout::Status> gathering) const;
  Task<layout::Status> probe_and_gather() const;
  // `probed` has the devices that have just been tried, each with why it failed, if it did.
  Task<layout::Status> gather(std::map<layout::DeviceId, std::string> probed) const;
};

}  // namespace crowfly::gateway
