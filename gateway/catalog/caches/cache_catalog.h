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

// What is to be free or retired on the devices of a pool that take writes.
struct SpareGoal {
  uint64_t bytes = 0;
  // Counting what gateways have reserved too, since they borrow blocks that have just come free, to deallocate them.
  uint64_t bytes_with_arenas = 0;
};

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
  Future<bool> give_way(PoolId pool, SpareGoal goal, std::set<layout::DeviceId> down);

  // Nothing waits for the eviction of these cached rows, so that a miss is quick even while nothing can be changed.
  void evict_soon(std::set<layout::RowId> rows);
  // The same for those of the rows that cannot be read without these devices, which it returns. None may be empty.
  Task<std::set<layout::RowId>> evict_unreadable(std::vector<layout::RowId> rows, std::set<layout::DeviceId> down);

 private:
  Database& database_;
  RecentUses& uses_;
};

}  // namespace crowfly::gateway
