#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "gateway/catalog/catalog.h"
#include "gateway/cluster/device_registry.h"

namespace crowfly::gateway {

// Tells the gateway's parts of devices that are added, or given up, while it serves. Any thread may call it.
class DeviceEvents {
 public:
  struct Listeners {
    std::function<void(const protocol::Device&)> on_device;  // One at a time, once the registry has it.
    std::function<void(const ClusterRecord&)> on_cluster;    // After each of its devices.
  };

  DeviceEvents(const AccessCatalog& access, ClusterCatalog& cluster, DeviceRegistry& registry, Listeners listeners)
      : access_(access), cluster_(cluster), registry_(registry), listeners_(std::move(listeners)) {}

  void announce(const DeviceRecord& device);
  void note_health(layout::DeviceId device, fabric::Health health) { registry_.note_health(device, std::move(health)); }

  // With what any gateway has done, as far as AccessCatalog::version() knows.
  bool is_caught_up() const { return access_.version() == access_version_; }
  Task<> catch_up();

 private:
  const AccessCatalog& access_;
  ClusterCatalog& cluster_;
  DeviceRegistry& registry_;
  const Listeners listeners_;
  std::atomic<uint64_t> access_version_ = 0;
  std::mutex mutex_;
};

}  // namespace crowfly::gateway
