#include "gateway/catalog/granter.h"

#include <algorithm>

#include "gateway/catalog/extents.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

using layout::DeviceId;
using layout::Extent;

// Below this, finding out that the pool is full costs less than adding up its free space.
constexpr uint64_t kLeastBytesChecked = 32 << 20;

struct Stock {
  PoolId pool{};
  int64_t free_blocks = 0;  // As stored.
  int64_t headroom_blocks = 0;
};

std::shared_ptr<const std::map<DeviceId, Stock>> stocks(sql::Connection& db) {
  return db.memo().recall("", [&] {
    auto all = std::make_shared<std::map<DeviceId, Stock>>();
    auto row = db.query(
        "SELECT d.id, pool, free_blocks, iif(scheme = x'', 0, blocks / ?) FROM devices d JOIN pools p ON p.id = pool",
        kHeadroomsPerDevice);
    while (row.next()) {
      (*all)[row.number<DeviceId>(0)] = {row.number<PoolId>(1), row.number<int64_t>(2), row.number<int64_t>(3)};
    }
    return all;
  });
}

uint64_t beyond_headroom(sql::Connection& db, DeviceId device) {
  const auto all = stocks(db);
  const auto stock = all->find(device);
  if (stock == all->end()) return 0;
  return std::max<int64_t>(
      0, stock->second.free_blocks + extents::unsettled_free_blocks(db, device) - stock->second.headroom_blocks);
}

}  // namespace

std::vector<Extent> find_room(sql::Connection& db, DeviceId device, uint64_t least_blocks, uint64_t blocks,
                              bool is_upkeep) {
  blocks = std::min(blocks, std::max(beyond_headroom(db, device), is_upkeep ? least_blocks : 0));
  return blocks == 0 ? std::vector<Extent>() : extents::find_free(db, device, std::min(least_blocks, blocks), blocks);
}

void check_room(sql::Connection& db, PoolId pool, uint64_t bytes) {
  if (bytes < kLeastBytesChecked) return;
  const uint64_t needed = bytes / layout::kBlockBytes;
  const auto all = stocks(db);
  uint64_t free = 0;
  for (const auto& [device, stock] : *all) {
    if (stock.pool == pool) free += stock.free_blocks + extents::unsettled_free_blocks(db, device);
  }
  if (needed <= free) return;
  const uint64_t held = db.number(
      "SELECT sum(blocks) FROM ("
      " SELECT device, blocks FROM extents INDEXED BY reserved_extents WHERE state = 'reserved' UNION ALL"
      " SELECT device, blocks FROM extents INDEXED BY retired_extents WHERE state = 'retired') AS held "
      "WHERE device IN (SELECT id FROM devices WHERE pool = ?)",
      pool);
  if (needed <= free + held) return;
  throw pool_is_full(bytes);
}

void rehearse_room_check(sql::Connection& db, uint64_t bytes) {
  if (bytes >= kLeastBytesChecked) stocks(db);
}

void Granter::rehearse(sql::Connection& db) {
  steps::devices(db);
  steps::require_allocation_allowed(db);
  stocks(db);
}

Granter::Granter(sql::Connection& db, const ReservationId& id, const Terms& terms, DeviceChoice choice)
    : db_(db),
      id_(id),
      terms_(terms),
      pool_(db.memo().recall(std::to_string(static_cast<uint64_t>(terms.pool)),
                             [&] { return std::make_shared<layout::Pool>(pool_of(steps::devices(db), terms.pool)); })),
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

std::optional<layout::Segment> Granter::take(uint64_t offset, uint64_t bytes) {
  if (has_too_few_) throw too_few_devices(terms_.scheme, *pool_, choice_.avoided);
  layout::Placer placer(*pool_, terms_.scheme, choice_.avoided, bytes, choice_.rotation, terms_.is_encrypted);
  db_.rehearse([&] { rehearse_taking(placer); });
  for (; const auto device = placer.next_device(); ++choice_.rotation) {
    for (const Extent& extent :
         find_room(db_, *device, placer.blocks_each(), placer.blocks_each(), /*is_upkeep=*/false)) {
      placer.take_offer(extent);
    }
  }
  auto segment = placer.fit(offset).segment;
  if (!segment) {
    // A slow device is better than none.
    return std::exchange(choice_.avoided, lost_) == lost_ ? std::nullopt : take(offset, bytes);
  }
  for (const layout::Shard& shard : segment->shards) {
    extents::move(db_, shard.extent, extents::kFree, extents::reserved(id_));
  }
  return segment;
}

// On the guess that each device will have room.
void Granter::rehearse_taking(layout::Placer placer) {
  while (const auto device = placer.next_device()) {
    extents::rehearse_finding(db_, *device, placer.blocks_each(), placer.blocks_each());
    placer.take_offer({*device, 0, placer.blocks_each()});
  }
}

}  // namespace crowfly::gateway
