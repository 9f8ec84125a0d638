#pragma once

#include <optional>

#include "gateway/catalog/catalog.h"
#include "gateway/cluster/device_registry.h"
#include "gateway/monitoring/metrics.h"
#include "sdk/engine/engine.h"

namespace crowfly::gateway {

class Arenas;
class JournalWriter;
class Repairer;
class RollbackDetector;
class Snapshotter;
class TermLease;

// How the cluster is doing. Any thread may call it.
struct ClusterHealth {
  // By what the gateway last saw of each device, so that it waits for none.
  Task<ClusterStatus> cached_status() const;
  // What `crowfly admin status` shows. It connects to any device that the gateway is not connected to.
  Task<ClusterStatus> fresh_status() const;
  // Why requests should go elsewhere. Empty if the gateway is ready for them.
  Task<std::string> unreadiness() const;

  Catalog& catalog;
  engine::Engine& engine;
  Arenas& arenas;
  const Metrics& metrics;
  const DeviceRegistry& registry;
  const Repairer& repairer;
  Snapshotter& snapshotter;
  const JournalWriter& journal;
  TermLease& term_lease;
  RollbackDetector& rollbacks;
  std::chrono::milliseconds lease;
  std::string key_trouble;  // If any device is outside the data folder.

 private:
  Task<ClusterStatus> despite_damage(Task<ClusterStatus> gathering) const;
  Task<ClusterStatus> probe_and_gather() const;
  // `probed` has the devices that have just been tried, each with why it failed, if it did.
  Task<ClusterStatus> gather(std::map<layout::DeviceId, std::string> probed) const;
};

// The cluster's state, in Prometheus's format.
std::string gauges_of(const ClusterStatus& status, std::optional<std::chrono::sys_seconds> certificate_expiry);

}  // namespace crowfly::gateway
