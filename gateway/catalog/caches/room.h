// Keeping a write within its quotas and its cache's size.
#pragma once

#include "gateway/catalog/caches/eviction.h"
#include "gateway/catalog/db/database.h"

namespace crowfly::gateway::caches {

// A bucket's limits, as they stood before an operation's changes.
class Room {
 public:
  Room(sql::Transaction& db, const RecentUses& uses, const BucketRow& bucket);

  // After the changes: evicts what must give way, and throws Error if they still do not fit. The last thing written, of
  // `bytes`, is spared, and so is its upload.
  void make(uint64_t bytes, const std::string& upload_id = {}) const;

 private:
  bool try_to_evict(Shortfall shortfall, uint64_t bytes) const;

  sql::Transaction& db_;
  const RecentUses& uses_;
  const layout::BucketId bucket_;
  const uint64_t most_bytes_;  // 0 unless it is a cache.
  const quotas::Guard quota_;
};

// More must be evicted than one transaction can.
class TooMuchToEvict : public Error {
 public:
  explicit TooMuchToEvict(Shortfall its_shortfall)
      : Error(Code::slow_down, "Other writes keep taking the room that is made for this one; try again."),
        shortfall(std::move(its_shortfall)) {}

  Shortfall shortfall;
};

Task<> evict_in_steps(Database& database, const RecentUses& uses, Shortfall shortfall);

// A batched operation that can be submitted again.
template <class Work>
struct Resubmitted {
  std::shared_ptr<const Work> work;

  size_t keys() const {
    if constexpr (requires { work->keys(); }) return work->keys();
    return 1;
  }
  void prefetch(sql::Transaction& db) const { work->prefetch(db); }
  auto operator()(sql::Transaction& db) const { return (*work)(db); }
};

template <class Work, class Value = std::invoke_result_t<const Work&, sql::Transaction&>>
Task<Value> write_until_it_fits(Database& database, const RecentUses& uses, Work work) {
  constexpr int kMostTries = 8;
  for (int tries = 1;; ++tries) {
    Shortfall shortfall;
    try {
      Future<Value> written = database.write(work);
      co_return co_await written;
    } catch (const TooMuchToEvict& refusal) {
      if (tries == kMostTries) throw;
      shortfall = refusal.shortfall;
    }
    co_await evict_in_steps(database, uses, std::move(shortfall));
  }
}

// Database::write, for a batched operation that uses a Room.
template <class Work>
auto write(Database& database, const RecentUses& uses, Work work) {
  return start(write_until_it_fits(database, uses, Resubmitted<Work>{std::make_shared<const Work>(std::move(work))}));
}

}  // namespace crowfly::gateway::caches
