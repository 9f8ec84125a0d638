#pragma once

#include "gateway/cluster/device_registry.h"
#include "gateway/space/arenas.h"
#include "gateway/space/fencer.h"

namespace crowfly::gateway {

// Tells the gateway's parts of devices that are added, or given up, while it serves. Any thread may call it.
class DeviceEvents {
 public:
  DeviceEvents(Catalog& catalog, DeviceRegistry& registry, engine::Engine& engine, Arenas& arenas, Fencer& fencer,
               std::string host_nqn)
      : catalog_(catalog),
        registry_(registry),
        engine_(engine),
        arenas_(arenas),
        fencer_(fencer),
        host_nqn_(std::move(host_nqn)) {}

  void announce(const DeviceRecord& device);
  void note_health(layout::DeviceId device, fabric::Health health) { registry_.note_health(device, std::move(health)); }

  // Of what other gateways did, as far as Catalog::version() knows.
  bool is_caught_up() const { return catalog_.access.version() == access_version_; }
  Task<> catch_up();

 private:
  Catalog& catalog_;
  DeviceRegistry& registry_;
  engine::Engine& engine_;
  Arenas& arenas_;
  Fencer& fencer_;
  const std::string host_nqn_;
  std::atomic<uint64_t> access_version_ = 0;
  std::mutex mutex_;
};

}  // namespace crowfly::gateway
