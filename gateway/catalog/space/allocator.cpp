#include "gateway/catalog/space/allocator.h"

#include <algorithm>

#include "gateway/catalog/caches/eviction.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

using layout::DeviceId;
using layout::Extent;

const sql::Select<uint64_t(PoolId)> kBlocksThatMayComeFree{
    {kExtents, kDevices},
    sql::with_hints("SELECT sum(blocks) FROM (SELECT device, blocks FROM extents {} WHERE state = 'reserved' UNION ALL "
                    "SELECT device, blocks FROM extents {} WHERE state = 'retired') AS held "
                    "WHERE device IN (SELECT id FROM devices WHERE pool = $1)",
                    "INDEXED BY reserved_extents", "INDEXED BY retired_extents")};

// Repair leaves room for the journal to fill and a snapshot to empty it. That leaves room for its own records.
uint64_t usable_blocks(sql::Transaction& db, DeviceId device, Claimant claimant) {
  const auto row = db.get(kDevices, device);
  if (!row) return 0;
  const uint64_t reserve = row->device.pool == kDefaultPool ? db.at(kJournal).reserve_blocks : 0;
  uint64_t kept = claimant == Claimant::repair ? reserve * 2 / 3 : reserve / 16;
  if (claimant <= Claimant::client)
    kept = headroom_blocks(row->device, db.at(kPools, row->device.pool).scheme, reserve);
  if (claimant == Claimant::cache) kept += blocks_kept_from_caches(row->device);
  return row->free_blocks - std::min(row->free_blocks, kept);
}

}  // namespace

extents::Extents find_room(sql::Transaction& db, DeviceId device, uint64_t least_blocks, uint64_t blocks,
                           Claimant claimant) {
  const uint64_t from_headroom =
      claimant <= Claimant::client ? 0 : std::min(least_blocks, usable_blocks(db, device, claimant));
  blocks = std::min(blocks, std::max(usable_blocks(db, device, std::min(claimant, Claimant::client)), from_headroom));
  return blocks == 0 ? extents::Extents() : extents::find_free(db, device, std::min(least_blocks, blocks), blocks);
}

void check_room(sql::Transaction& db, const Bucket& bucket, uint64_t bytes) {
  if (bytes < kLeastBytesChecked) return;
  const uint64_t needed =
      least_device_bytes(bucket.scheme, std::min(bytes, layout::kMaxObjectBytes)) / layout::kBlockBytes;
  uint64_t usable = 0;
  for (const DeviceRow& row : db.every(kDevices))
    usable += row.device.pool == bucket.pool ? usable_blocks(db, row.device.id, Claimant::client) : 0;
  if (needed <= usable) return;
  for (const BucketRow& cache : caches::every_cache(db)) {
    if (cache.bucket.pool == bucket.pool) usable += caches::most_device_bytes(cache) / layout::kBlockBytes;
  }
  if (needed > usable + db.value(kBlocksThatMayComeFree, bucket.pool)) throw pool_is_full(bytes);
}

Allocator::Allocator(sql::Transaction& db, const ReservationId& id, const Terms& terms, DeviceChoice choice)
    : db_(db),
      id_(id),
      terms_(terms),
      pool_(db.memoize(static_cast<uint64_t>(terms.pool), [&] { return pool_of(steps::devices(db), terms.pool); })),
      choice_(std::move(choice)) {
  steps::require_allocation_allowed(db);
  if (pool_->widest(terms_.scheme, choice_.avoided) == 0) {
    has_too_few_ = terms_.scheme.parity > 0;
    if (has_too_few_) return;
    choice_.avoided.clear();
  }
  lost_ = choice_.avoided;
  choice_.avoided = pool_->avoiding(terms_.scheme, lost_, choice_.shunned);
}

std::optional<layout::Segment> Allocator::take(uint64_t offset, uint64_t bytes) {
  if (has_too_few_) throw too_few_devices(terms_.scheme, *pool_, choice_.avoided);
  layout::Placer placer(*pool_, terms_.scheme, choice_.avoided, bytes, choice_.rotation, terms_.is_encrypted);
  if (db_.is_shared()) {
    // On the guess that each device will have room.
    for (layout::Placer guess = placer; const auto device = guess.next_device();) {
      extents::prefetch_free(db_, *device, guess.blocks_each());
      guess.take_offer({*device, 0, guess.blocks_each()});
    }
  }
  for (; const auto device = placer.next_device(); ++choice_.rotation) {
    for (const Extent& extent : find_room(db_, *device, placer.blocks_each(), placer.blocks_each(), terms_.claimant)) {
      placer.take_offer(extent);
    }
  }
  auto segment = placer.fit(offset).segment;
  if (!segment) {
    // A slow device is better than none.
    return std::exchange(choice_.avoided, lost_) == lost_ ? std::nullopt : take(offset, bytes);
  }
  extents::move(db_, extents::of({&*segment, 1}), extents::kFree, extents::reserved(id_));
  return segment;
}

}  // namespace crowfly::gateway
