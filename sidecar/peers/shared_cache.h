#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "sdk/client/sidecar/local_socket.h"
#include "sidecar/peers/chunk_server.h"
#include "sidecar/peers/peers.h"

namespace crowfly::sidecar {

struct SharingOptions {
  CacheOptions cache;
  std::string socket;  // A path, "off", or empty for the name that the SDK looks for.
  bool admits_other_users = false;
  std::optional<http::Endpoint> peer_listen;
  std::vector<http::Endpoint> peers;  // Port 0 stands for that of `peer_listen`.
  size_t threads = 2;
};

// The node's cache, with all who use it: the sidecar's own keys, the SDK, and peers. The keys' reads must have ended
// before it is destroyed.
class SharedCache {
 public:
  // Throws std::runtime_error.
  SharedCache(SharingOptions options, const Contexts& contexts, prometheus::Registry& registry);
  ~SharedCache();

  std::vector<std::string> addresses() const { return addresses_; }  // As "peers at 10.0.0.1:9101".
  bool shrink(uint64_t bytes) { return cache_.shrink(bytes); }

 private:
  class KeysView;

  void listen_for_peers();
  void listen_at_path();
  bool listen_at_usual_name();
  void serve_sdk(platform::Descriptor listener, const client::LocalSocket& socket);

  const SharingOptions options_;
  prometheus::Registry& registry_;
  std::vector<std::string> addresses_;
  NodeCache cache_;
  std::optional<PoolAccess> pools_;
  std::optional<Peers> peers_;
  std::list<KeysView> views_;
  std::optional<ChunkServer> peer_server_;
  std::optional<ChunkServer> sdk_server_;
  std::atomic_flag has_told_of_rival_;
  std::stop_source stop_;
  std::thread late_listener_;
};

}  // namespace crowfly::sidecar
