#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "sdk/client/context.h"
#include "sidecar/cache/node_cache.h"

namespace crowfly::sidecar {

using Contexts = std::vector<std::shared_ptr<client::Context>>;

// The pools that the sidecar's access keys reach, and those pools' own keys, which it keeps fresh. Any thread may call
// it.
class PoolAccess {
 public:
  struct Pool {
    layout::ClusterId cluster;
    protocol::PoolKeys keys;
    std::chrono::milliseconds period;
    std::vector<std::string> identities;  // Of each accepted key.
    client::Context* context;             // One that reaches it.

    bool has(layout::DeviceId device) const { return std::ranges::find(keys.devices, device) != keys.devices.end(); }
  };
  using PoolPtr = std::shared_ptr<const Pool>;

  // Asks the gateway once before it returns, but not for long.
  explicit PoolAccess(Contexts contexts);
  ~PoolAccess();

  // Each is null, or nothing, if there is none.
  PoolPtr of_device(const layout::ClusterId& cluster, layout::DeviceId device) const;
  PoolPtr of_key(const std::string& key) const;
  std::optional<std::string> key_with_identity(const std::string& identity);
  std::optional<layout::ClusterId> cluster() const;

  void refresh_soon();  // Something suggests that the gateway has news.

 private:
  PoolPtr find(const std::function<bool(const Pool&)>& is_wanted) const;
  std::chrono::milliseconds refresh();
  void run(std::chrono::milliseconds wait);

  const Contexts contexts_;
  std::vector<std::string> failures_;  // Of each context, as last logged.
  mutable std::mutex mutex_;
  std::vector<std::vector<PoolPtr>> pools_;  // Of each context.
  bool is_wanted_soon_ = false;
  std::condition_variable_any wake_;
  std::stop_source stop_;
  std::thread thread_;
};

}  // namespace crowfly::sidecar
