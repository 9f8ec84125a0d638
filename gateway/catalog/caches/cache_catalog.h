#pragma once

#include "gateway/catalog/caches/recent_uses.h"
#include "gateway/catalog/records.h"
#include "platform/async/future.h"

namespace crowfly::gateway {

class Database;

// What the cache buckets of one pool hold.
struct CachedSpace {
  uint64_t object_bytes = 0;
  uint64_t most_device_bytes = 0;
  bool has_oversized = false;  // One holds more than its size, since that was lowered.
};
using CachedByPool = std::map<PoolId, CachedSpace>;

// Cache buckets. A write makes its own room, so this has the rest: their settings, and the other causes of eviction.
class CacheCatalog {
 public:
  CacheCatalog(Database& database, RecentUses& uses) : database_(database), uses_(uses) {}

  // With 0 it becomes an ordinary bucket. Only an empty one can change from one kind to the other.
  Future<protocol::BucketUsage> set_size(BucketName bucket, uint64_t bytes);
  Future<CachedByPool> survey();  // Only the pools that have a cache.

  // Stores the reads that this gateway has served, so that other gateways evict in the same order.
  Task<> record_uses();

  // Each of these two is a bounded batch, and true if there may be more.
  Future<bool> trim();  // What holds more than its size.
  // Until so many bytes are free or retired on the pool's devices that take writes.
  Future<bool> give_way(PoolId pool, uint64_t spare_bytes, std::set<layout::DeviceId> down);

  // Nothing waits for the eviction of these cached rows, so that a miss is quick even while nothing can be changed.
  void evict_soon(std::set<layout::RowId> rows);
  // The same for those of the rows that cannot be read without these devices, which it returns. None may be empty.
  Task<std::set<layout::RowId>> evict_unreadable(std::vector<layout::RowId> rows, std::set<layout::DeviceId> down);

 private:
  Database& database_;
  RecentUses& uses_;
};

}  // namespace crowfly::gateway
