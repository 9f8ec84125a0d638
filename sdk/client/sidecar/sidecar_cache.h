#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "sdk/client/s3/service.h"
#include "sdk/client/sidecar/chunk_client.h"
#include "sdk/client/sidecar/local_socket.h"

namespace crowfly::client {

// Throws Error, or FallbackNeeded if the key has no direct access.
protocol::PoolKeyList fetch_pool_keys(Service& service, const RetryOptions& retry);

// The cache of this node's sidecar, for as long as there is one. Any thread may call it.
class SidecarCache final : public engine::ChunkCache {
 public:
  SidecarCache(const Config& config, Service& service) : config_(config), service_(service) {}

  // Whether reads should go through it. It looks again every few seconds, and may then ask the gateway.
  bool is_found(const layout::ClusterId& cluster, const std::stop_token& stop);
  std::optional<LocalSocket> find_socket(const layout::ClusterId& cluster) const;
  bool is_in_use() const { return is_in_use_; }  // Its last read succeeded.
  uint64_t bytes_read() const { return bytes_read_; }

  void fetch(const engine::StoredRead& read, engine::Done done) override;
  void discard(const engine::ChunkRange& range) override;

 private:
  struct Found {
    LocalSocket socket;
    protocol::PoolKeyList keys;
  };

  void look(const layout::ClusterId& cluster, const std::stop_token& stop);
  std::shared_ptr<ChunkClient> client_for(const engine::ChunkRange& range);
  ChunkClient::Connection dial(layout::DeviceId device) const;

  const Config& config_;
  Service& service_;
  std::atomic<bool> is_found_ = false;
  std::atomic<bool> is_in_use_ = false;
  std::atomic<uint64_t> bytes_read_ = 0;
  std::atomic<platform::Clock::time_point> next_look_{};
  std::atomic_flag has_warned_;
  std::timed_mutex looking_;

  mutable std::mutex mutex_;
  std::optional<Found> found_;
  // By a pool's first device, and by poller.
  std::map<std::pair<layout::DeviceId, size_t>, std::shared_ptr<ChunkClient>> clients_;
  std::vector<std::unique_ptr<Poller>> pollers_;  // Last, since their threads use the rest.
};

}  // namespace crowfly::client
