#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>

#include <bitset>
#include <filesystem>
#include <optional>

#include "layout/plan.h"
#include "sdk/engine/chunk_cache.h"
#include "sdk/engine/engine.h"
#include "sidecar/cache/disk_cache.h"
#include "sidecar/cache/disk_queue.h"
#include "sidecar/cache/memory_cache.h"

namespace crowfly::sidecar {

struct CacheOptions {
  uint64_t memory_bytes = uint64_t{1} << 30;
  std::filesystem::path folder;  // Empty for none.
  std::optional<uint64_t> disk_bytes;
};

// Other nodes' caches.
class PeerChooser {
 public:
  virtual ~PeerChooser() = default;
  // The one that a range belongs to. Null if that is this node.
  virtual std::shared_ptr<engine::ChunkCache> home_of(const engine::ChunkRange& range) = 0;
};

// Gives chunks from memory, the local drive, a peer or the devices, in that order. Any thread may call it.
//
// 1. It neither verifies nor decides who may read. Every reader has a layout of its own, verifies what it is given,
//    and has what fails discarded.
// 2. One read of a missing chunk is in flight at a time, into the buffer of whoever asked first. Others wait for it.
// 3. A peer's read never goes to another peer, nor waits for a read that does. Two nodes that each take the other for
//    a chunk's home would otherwise wait for each other.
class NodeCache {
 public:
  // Where a reader's misses go. `peers` is null for a peer, and where there are none.
  struct Origins {
    engine::Engine& devices;
    PeerChooser* peers;
  };

  NodeCache(const CacheOptions& options, prometheus::Registry& registry);  // Throws std::runtime_error.

  void fetch(const engine::StoredRead& read, const Origins& origins, engine::Done done);
  void discard(const engine::ChunkRange& range, PeerChooser* peers);
  bool shrink(uint64_t bytes) { return memory_.shrink(bytes); }

 private:
  using Entries = std::bitset<layout::kMaxTransferBytes / kEntryBytes>;  // Of one read.
  struct Job;
  using JobPtr = std::shared_ptr<Job>;
  struct Waiter {
    JobPtr job;
    size_t entry;
  };
  struct Flight {
    const Job* leader;
    std::vector<Waiter> waiters;
  };

  void start(const JobPtr& job, Entries wanted);
  void read_disk(const JobPtr& job, Entries wanted);
  void read_origins(const JobPtr& job, Entries wanted, engine::ChunkCache* home);
  void land(const JobPtr& job, Entries entries, const std::exception_ptr& error, bool is_on_disk);
  void stop_waiting(const JobPtr& job);
  void write_to_disk(const ChunkKey& key);

  prometheus::Family<prometheus::Counter>& read_bytes_;
  prometheus::Counter& from_memory_ = read_bytes_.Add({{"source", "memory"}});
  prometheus::Counter& from_disk_ = read_bytes_.Add({{"source", "disk"}});
  prometheus::Counter& from_peers_ = read_bytes_.Add({{"source", "peer"}});
  prometheus::Counter& from_devices_ = read_bytes_.Add({{"source", "device"}});
  prometheus::Counter& discarded_;
  prometheus::Counter& disk_written_;
  prometheus::Gauge& memory_used_;

  MemoryCache memory_;
  std::optional<DiskCache> disk_;
  std::mutex mutex_;
  std::unordered_map<ChunkKey, Flight, ChunkKey::Hash> flights_;
  std::optional<DiskQueue> disk_queue_;  // Last, since its threads use the rest.
};

}  // namespace crowfly::sidecar
