#pragma once

#include "gateway/space/arenas.h"
#include "gateway/space/fencer.h"
#include "gateway/space/roster.h"

namespace crowfly::gateway {

// Tells the gateway's parts of devices that are added, or given up, while it serves. Any thread may call it.
class DeviceNews {
 public:
  DeviceNews(Catalog& catalog, Roster& roster, engine::Engine& engine, Arenas& arenas, Fencer& fencer,
             std::string host_nqn)
      : catalog_(catalog),
        roster_(roster),
        engine_(engine),
        arenas_(arenas),
        fencer_(fencer),
        host_nqn_(std::move(host_nqn)) {}

  void tell_of(const DeviceRecord& device);
  void note_health(layout::DeviceId device, fabric::Health health) { roster_.note_health(device, std::move(health)); }

  // Of what other gateways did, as far as Catalog::access_era() knows.
  bool is_caught_up() const { return !catalog_.is_shared() || catalog_.access_era() == era_; }
  Task<> catch_up();

 private:
  Catalog& catalog_;
  Roster& roster_;
  engine::Engine& engine_;
  Arenas& arenas_;
  Fencer& fencer_;
  const std::string host_nqn_;
  std::atomic<uint64_t> era_ = 0;
  std::mutex mutex_;
};

}  // namespace crowfly::gateway
