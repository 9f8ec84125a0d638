#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <vector>

#include "sdk/client/sidecar/poller.h"
#include "sdk/client/sidecar/pool_stream.h"
#include "sidecar/cache/node_cache.h"
#include "sidecar/peers/pool_access.h"

namespace crowfly::sidecar {

// Serves the cache to those who know a pool's key: this node's SDK clients, or its peers. Each of the two has a server
// of its own, since the first may hold all its buffers while it waits for the second on another node.
class ChunkServer {
 public:
  struct Options {
    client::PoolStream::Binding binding;
    bool admits_other_users = true;
    PeerChooser* peers = nullptr;
    size_t threads = 1;
  };

  ChunkServer(platform::Descriptor listener, Options options, NodeCache& cache, PoolAccess& pools,
              prometheus::Registry& registry);
  ~ChunkServer();  // Waits for the reads in flight, which it stops.

 private:
  class Listener;
  class Connection;
  struct Buffers;
  struct Thread;

  void note_read(int change);

  const Options options_;
  NodeCache& cache_;
  PoolAccess& pools_;
  prometheus::Counter& served_bytes_;
  prometheus::Counter& refusals_;
  std::atomic<size_t> connections_ = 0;
  std::stop_source stop_;
  std::mutex mutex_;
  std::condition_variable is_idle_;
  int reads_in_flight_ = 0;
  std::vector<std::unique_ptr<Thread>> threads_;
};

}  // namespace crowfly::sidecar
