// The only code that changes the counts of usage, so that a tenant's are always the sum of its buckets'.
#pragma once

#include "gateway/catalog/tables.h"

namespace crowfly::gateway::quotas {

struct Amount {
  int64_t bytes = 0;
  int64_t objects = 0;
};

inline Amount more(uint64_t bytes, uint64_t objects = 0) {
  return {static_cast<int64_t>(bytes), static_cast<int64_t>(objects)};
}
inline Amount less(uint64_t bytes, uint64_t objects = 0) {
  return {-static_cast<int64_t>(bytes), -static_cast<int64_t>(objects)};
}

// These do nothing for a bucket that is gone.
void count_stored(sql::Transaction& db, layout::BucketId bucket, Amount amount);   // Versions.
void count_pending(sql::Transaction& db, layout::BucketId bucket, Amount amount);  // Parts.
// A reservation that 0.4.0 made counts as pending until it ends.
void discharge(sql::Transaction& db, ReservationRow& reservation);

// What a write of so many bytes would add, less what it would replace.
Amount growth(sql::Transaction& db, const Bucket& bucket, const Destination& destination, uint64_t bytes);

// The quotas of a bucket, its tenant and that one's parent, as they stood when it was made. Only growth is refused, so
// that whoever is over a quota can still replace and delete. Refusals are thrown as Error.
class Guard {
 public:
  struct Excess {
    std::optional<TenantId> tenant;  // Nothing for the bucket.
    Amount amount;
  };

  Guard(sql::Transaction& db, layout::BucketId bucket);

  bool is_limited() const { return !before_.empty(); }
  void check() const;                          // What has been counted since.
  std::optional<Excess> first_excess() const;  // That check() would refuse.
  void foresee(Amount amount) const;           // What has not been counted yet, if caches gave way to it.
  // Reservations do not count in quotas, but together they may hold only so many times as much.
  void check_reserving(uint64_t bytes, uint64_t times) const;

 private:
  struct Level {
    std::string name;
    protocol::Usage usage;
    std::optional<TenantId> tenant;  // Nothing for the bucket.
  };

  std::vector<Level> limited_levels() const;

  sql::Transaction& db_;
  const layout::BucketId bucket_;
  const std::vector<Level> before_;
};

protocol::BucketUsage usage_of(sql::Transaction& db, const BucketRow& row);
std::vector<std::string> find_miscounts(sql::Transaction& db, size_t most);  // It reads every part's row.

}  // namespace crowfly::gateway::quotas
