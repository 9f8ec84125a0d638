#include "gateway/catalog/caches/room.h"

namespace crowfly::gateway::caches {
namespace {

const sql::Select<uint64_t(std::string)> kBytesOfUpload{{kParts}, "SELECT sum(size) FROM parts WHERE upload = $1"};

}  // namespace

// A cache that has been made smaller is trimmed in the background. Until then a write makes room only for itself.
Room::Room(sql::Transaction& db, const RecentUses& uses, const BucketRow& bucket)
    : db_(db),
      uses_(uses),
      bucket_(bucket.bucket.id),
      most_bytes_(bucket.is_cache() ? std::max(bucket.cache_bytes, bucket.usage().bytes) : 0),
      quota_(db, bucket_) {}

void Room::make(uint64_t bytes, const std::string& upload_id) const {
  if (most_bytes_ > 0) {
    const BucketRow row = db_.at(kBuckets, bucket_);
    if (!upload_id.empty() && row.pending_bytes > row.cache_bytes)
      require_fits(row, db_.value(kBytesOfUpload, upload_id));
    if (const uint64_t used = row.usage().bytes; used > most_bytes_)
      try_to_evict({{bucket_}, quotas::more(used - most_bytes_), 0, upload_id, bucket_}, bytes);
  }
  while (const auto excess = quota_.first_excess()) {
    if (!try_to_evict({giving_way_to(db_, bucket_, excess->tenant), excess->amount, 0, upload_id, bucket_}, bytes))
      break;
  }
  quota_.check();
}

// False if all that can go would not be enough.
bool Room::try_to_evict(Shortfall shortfall, uint64_t bytes) const {
  const quotas::Amount held = held_by(db_, shortfall.buckets);
  const auto spared = most_bytes_ > 0 ? quotas::more(bytes, shortfall.spared_upload.empty() ? 1 : 0) : quotas::Amount();
  if (shortfall.amount.bytes > held.bytes - spared.bytes || shortfall.amount.objects > held.objects - spared.objects)
    return false;
  const Shortfall left = evict(db_, uses_, shortfall);
  if (left.is_over()) return left.is_met();
  shortfall.spares_newest_of = {};  // The operation is about to be undone, with all that it evicted.
  throw TooMuchToEvict(std::move(shortfall));
}

Task<> evict_in_steps(Database& database, const RecentUses& uses, Shortfall shortfall) {
  while (!shortfall.is_over()) {
    auto step = database.write([&uses, shortfall](sql::Transaction& db) { return evict(db, uses, shortfall); },
                               Job::Priority::deletion);
    shortfall = co_await step;
  }
}

}  // namespace crowfly::gateway::caches
