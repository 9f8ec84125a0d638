#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "sdk/client/direct/fallbacks.h"
#include "sdk/client/s3/service.h"
#include "sdk/client/sidecar/sidecar_cache.h"
#include "sdk/engine/engine.h"
#include "sdk/engine/suspects.h"

namespace crowfly::client {

using DeviceSet = std::set<layout::DeviceId>;

// The gateway's device list, and the engine that goes by it. Any thread may call it. Whatever may fetch the list throws
// FallbackNeeded if the server is not Crowfly or denies it.
class Devices {
 public:
  Devices(const Config& config, Service& service, Fallbacks& fallbacks);

  // Fetches the list on first use.
  std::shared_ptr<const protocol::DeviceList> list(const RetryOptions& retry);
  // Fetches it again if a reply had another cluster or epoch, or named a device that is not in it.
  void observe(const protocol::ClusterState& cluster, const DeviceSet& named, const RetryOptions& retry);
  // After a device could not be reached by the list `known`: whether there is another list now.
  bool changed_since(const std::shared_ptr<const protocol::DeviceList>& known, const RetryOptions& retry);

  // Tells the gateway of any damage that reads have met. A failure to tell it is only logged.
  void report_damage(const std::stop_token& stop);

  void set_priority(uint32_t priority);  // As the latest reply gave it.

  engine::Engine& engine();  // Its threads start on first use.
  engine::Traffic traffic() const;
  Route route(const DeviceSet& used) const;
  Route read_route(const DeviceSet& used) const;

  // What reads of objects go through, or null. It is this node's sidecar, unless the process has a cache of its own.
  engine::ChunkCache* cache(const RetryOptions& retry);
  void use_cache(engine::ChunkCache& own) { own_cache_ = &own; }  // Before any read.
  SidecarCache& sidecar() { return sidecar_; }

 private:
  std::shared_ptr<const protocol::DeviceList> current() const;
  void replace(const std::shared_ptr<const protocol::DeviceList>& stale, const RetryOptions& retry);

  Service& service_;
  engine::Suspects suspects_;
  engine::Options options_;
  mutable std::mutex mutex_;
  std::shared_ptr<const protocol::DeviceList> list_;
  uint32_t priority_ = 0;
  std::map<layout::DeviceId, fabric::Transport> reached_by_;  // At its latest connection.
  engine::ChunkCache* own_cache_ = nullptr;
  std::unique_ptr<engine::Engine> engine_;  // Its threads use those above,
  SidecarCache sidecar_;                    // and this one's answer to them.
};

void add_devices(DeviceSet& devices, std::span<const layout::Segment> segments);

}  // namespace crowfly::client
