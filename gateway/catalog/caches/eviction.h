// Cache buckets' entries, and evicting them in the order of their last use. Each of these runs inside its caller's
// transaction.
#pragma once

#include "gateway/catalog/access/quotas.h"
#include "gateway/catalog/caches/recent_uses.h"

namespace crowfly::gateway::caches {

// Of an object, or with an upload id of a part. These two do nothing in an ordinary bucket. Adding throws Error if it
// is larger than the cache.
void add_entry(sql::Transaction& db, CacheEntryRow entry);
void drop_entry(sql::Transaction& db, layout::BucketId bucket, layout::RowId row);
void require_fits(const BucketRow& bucket, uint64_t bytes);

std::vector<BucketRow> every_cache(sql::Transaction& db);
uint64_t most_device_bytes(const BucketRow& cache);  // That evicting all of it could free.

// The caches that give way to a write which passes a tenant's quota, or with no tenant its bucket's own.
std::vector<layout::BucketId> giving_way_to(sql::Transaction& db, layout::BucketId writer,
                                            std::optional<TenantId> tenant);
quotas::Amount held_by(sql::Transaction& db, const std::vector<layout::BucketId>& buckets);

// What is still to be evicted.
struct Shortfall {
  std::vector<layout::BucketId> buckets;  // The one that is fullest for its size gives first.
  quotas::Amount amount;
  int64_t device_bytes = 0;
  std::string spared_upload{};
  layout::BucketId spares_newest_of{};

  bool is_met() const { return amount.bytes <= 0 && amount.objects <= 0 && device_bytes <= 0; }
  bool is_over() const { return is_met() || buckets.empty(); }
};

// A bounded batch. Returns what is left. A part takes its whole upload with it.
Shortfall evict(sql::Transaction& db, const RecentUses& uses, Shortfall shortfall);
std::vector<std::string> find_missing_entries(sql::Transaction& db, size_t most);  // It reads them all.
bool evict_row(sql::Transaction& db, layout::RowId row);                           // False if it is in no cache.

}  // namespace crowfly::gateway::caches
