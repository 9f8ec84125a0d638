#pragma once

#include <array>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "sidecar/cache/chunk_key.h"
#include "sidecar/cache/page_pool.h"

namespace crowfly::sidecar {

// Chunks in memory, which with their index stay within a size. Any thread may call it.
//
// It evicts by S3-FIFO (Yang and others, SOSP 2023): a new entry waits in a small queue, and moves to the main queue
// only if it is read again. So a single pass over more than the cache holds displaces nothing that is in use.
class MemoryCache {
 public:
  explicit MemoryCache(uint64_t bytes);  // Takes memory only as it fills. Throws platform::Error.

  class Entry;
  using EntryPtr = std::shared_ptr<const Entry>;  // Its bytes stay while this does, which must not outlive the cache.

  EntryPtr find(const ChunkKey& key, bool counts_as_use = true);  // Or null.
  void copy(const Entry& entry, std::span<std::byte> into) const;
  void insert(const ChunkKey& key, std::span<const std::byte> bytes);
  void erase(const ChunkKey& key);
  // Gives that much memory back to the system, for good. False if it would be left with under half of its first size.
  bool shrink(uint64_t bytes);
  uint64_t used_bytes() const { return pool_.used_bytes(); }

 private:
  using Queue = std::deque<std::shared_ptr<Entry>>;

  void evict_one();
  uint32_t& ghost_of(uint64_t hash) { return ghosts_[hash % ghosts_.size()]; }

  // Entries are lists of pages, so that chunks of all lengths share the memory without gaps.
  PagePool pool_;
  const size_t most_entries_;

  std::mutex mutex_;
  std::unordered_map<ChunkKey, std::shared_ptr<Entry>, ChunkKey::Hash> index_;
  Queue small_;
  Queue main_;
  uint64_t small_bytes_ = 0;
  std::vector<uint32_t> ghosts_;  // Fingerprints of what left the small queue unread. One that returns was wanted.
};

}  // namespace crowfly::sidecar
