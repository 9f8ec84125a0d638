#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "http/server.h"
#include "platform/socket.h"
#include "sdk/client/sidecar/chunk_client.h"
#include "sidecar/cache/node_cache.h"
#include "sidecar/peers/pool_access.h"

namespace crowfly::sidecar {

// The other sidecars, found by looking up their names again and again. Any thread may call it.
class Peers final : public PeerChooser {
 public:
  static constexpr size_t kMostPeers = 2'000;

  // `own` is where this one listens. Every read must have ended before it is destroyed.
  Peers(std::vector<http::Endpoint> names, const platform::Endpoint& own, size_t threads, PoolAccess& pools,
        prometheus::Registry& registry);
  ~Peers() override;

  // A peer that has just failed is passed over, so that its runs are still read once, by the next in line.
  std::shared_ptr<engine::ChunkCache> home_of(const engine::ChunkRange& range) override;

 private:
  struct Member {
    std::string address;  // IP:PORT, which is its name to all the others.
    platform::Endpoint endpoint;
    uint64_t hash = 0;
    bool is_self = false;
    std::map<layout::DeviceId, std::shared_ptr<client::ChunkClient>> clients;  // By each pool's first device.
  };

  void look_up();
  std::map<std::string, platform::Endpoint> addresses();
  bool is_self(platform::Endpoint endpoint) const;
  std::shared_ptr<client::ChunkClient> client_of(Member& member, const PoolAccess::Pool& pool);

  const std::vector<http::Endpoint> names_;
  const platform::Endpoint own_;
  PoolAccess& pools_;
  prometheus::Gauge& known_;
  prometheus::Counter& failures_;
  std::vector<std::vector<platform::Endpoint>> resolved_;  // For each name, what it last meant.
  std::vector<bool> has_warned_;

  std::mutex mutex_;
  std::vector<Member> members_;
  std::vector<std::unique_ptr<client::Poller>> pollers_;
  std::stop_source stop_;
  std::thread thread_;
};

// As 10.0.0.1:9101 or [::1]:9101.
std::string address_text(const platform::Endpoint& endpoint);

}  // namespace crowfly::sidecar
