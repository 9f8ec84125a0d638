#pragma once

#include "gateway/cluster/device_registry.h"
#include "gateway/recovery/takeover.h"
#include "gateway/space/arenas.h"

namespace crowfly::gateway {

// Another gateway of the same catalog has taken over meanwhile.
class NewTerm : public std::runtime_error {
 public:
  NewTerm() : std::runtime_error("another gateway has begun a term") {}
};

// Puts anchors on the devices. Any thread may call it. Calls block, and throw std::runtime_error.
class AnchorWriter {
 public:
  using Channels = HealthMonitor::Channels;

  AnchorWriter(Catalog& catalog, engine::Engine& engine, Arenas& arenas, const DeviceRegistry& registry,
               const Takeover& takeover, MasterKey key)
      : catalog_(catalog),
        engine_(engine),
        arenas_(arenas),
        registry_(registry),
        takeover_(takeover),
        key_(std::move(key)) {}

  // The devices that answer, and that are fenced at the anchor's term. At least as many as an append needs.
  Channels reach(const Anchor& anchor, const std::set<layout::DeviceId>& avoided = {});
  // Gives the devices that took it. It waits for each of `needed`, and only a little for the rest.
  std::set<layout::DeviceId> write(const Anchor& anchor, const Channels& channels,
                                   const std::set<layout::DeviceId>& needed);

  void publish();                     // All of that, for what the catalog says now.
  bool is_missing_from_some() const;  // That are up, since the last that it wrote.

 private:
  Catalog& catalog_;
  engine::Engine& engine_;
  Arenas& arenas_;
  const DeviceRegistry& registry_;
  const Takeover& takeover_;
  const MasterKey key_;
  mutable std::mutex mutex_;
  std::set<layout::DeviceId> missed_;
};

// Gives the term of the device's fence, or an error, as a Done is called.
void read_fence(const std::shared_ptr<engine::Channel>& channel, const layout::ClusterId& cluster,
                std::function<void(uint64_t term, std::exception_ptr)> done);

}  // namespace crowfly::gateway
