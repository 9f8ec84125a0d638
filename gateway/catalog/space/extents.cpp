#include "gateway/catalog/space/extents.h"

#include <algorithm>

#include "layout/label.h"

namespace crowfly::gateway::extents {
namespace {

using layout::DeviceId;
using layout::Extent;

constexpr size_t kMaxExtentsFound = 256;

const sql::Lookup<ExtentRow(DeviceId, uint64_t)> kLastStartingBy{
    {kExtents},
    sql::with_batch_form(kExtents.select() +
                         " WHERE device = {0} AND first_block <= {1} ORDER BY first_block DESC LIMIT 1")};
const sql::Lookup<ExtentRow(ReservationId)> kReservedBy{
    {kExtents}, sql::with_batch_form(kExtents.select() + " WHERE state = 'reserved' AND owner = {0}")};
const sql::Select<ExtentRow(DeviceId, uint64_t, size_t)> kShortestFree{
    {kExtents},
    sql::with_hints(
        kExtents.select() + " {} WHERE state = 'free' AND device = $1 AND blocks >= $2 ORDER BY blocks LIMIT $3",
        "INDEXED BY free_extents")};
const sql::Select<ExtentRow(DeviceId)> kLongestFree{
    {kExtents},
    sql::with_hints(kExtents.select() + " {} WHERE state = 'free' AND device = $1 ORDER BY blocks DESC LIMIT 1",
                    "INDEXED BY free_extents")};
const sql::Scan<ExtentRow(DeviceId, uint64_t)> kBackwardsFrom{
    {kExtents}, kExtents.select() + " WHERE device = $1 AND first_block < $2 ORDER BY first_block DESC"};

ExtentRow row_of(const Extent& extent, Holder holder) {
  return {extent, std::string(holder.state), std::string(holder.owner)};
}

std::optional<ExtentRow> known_around(sql::Transaction& db, DeviceId device, uint64_t block) {
  auto row = db.known_up_to(kExtents, device, block);
  return row && row->extent.device == device && block < row->extent.end_block() ? std::move(row) : std::nullopt;
}

// A move leaves every block that it touched in a row that the transaction knows. So the database is right about the
// rest.
std::optional<Extent> held_at(sql::Transaction& db, DeviceId device, uint64_t block, Holder holder) {
  auto row = known_around(db, device, block);
  if (!row) {
    db.load(kExtents, kLastStartingBy, device, block);
    row = known_around(db, device, block);
  }
  return row && row->state == holder.state && row->owner == holder.owner ? std::optional(row->extent) : std::nullopt;
}

void count_free(sql::Transaction& db, DeviceId device, int64_t more_blocks) {
  db.update(kDevices, device, [=](DeviceRow& row) { row.free_blocks += more_blocks; });
}

void merge_with_free_neighbours(sql::Transaction& db, Extent extent) {
  const auto after = held_at(db, extent.device, extent.end_block(), kFree);
  const auto before = held_at(db, extent.device, extent.first_block - 1, kFree);
  if (after) {
    db.erase(kExtents, after->device, after->first_block);
    extent.blocks += after->blocks;
  }
  if (before) {
    db.erase(kExtents, extent.device, extent.first_block);
    extent = {extent.device, before->first_block, before->blocks + extent.blocks};
  }
  db.put(kExtents, row_of(extent, kFree));
}

}  // namespace

Extents of(std::span<const layout::Segment> segments) {
  Extents all;
  for (const layout::Segment& segment : segments) {
    for (const layout::Shard& shard : segment.shards) all.push_back(shard.extent);
  }
  return all;
}

void add_free_device(sql::Transaction& db, DeviceId device, uint64_t device_blocks) {
  db.insert(kExtents, row_of({device, layout::kLabelAreaBlocks, device_blocks - 2 * layout::kLabelAreaBlocks}, kFree));
  count_free(db, device, device_blocks - 2 * layout::kLabelAreaBlocks);
}

bool try_move(sql::Transaction& db, const Extent& extent, Holder from, Holder to) {
  const auto whole = held_at(db, extent.device, extent.first_block, from);
  if (!whole || extent.blocks > whole->end_block() - extent.first_block) return false;
  if (extent.end_block() < whole->end_block()) {
    db.insert(kExtents, row_of({extent.device, extent.end_block(), whole->end_block() - extent.end_block()}, from));
  }
  if (whole->first_block < extent.first_block) {
    db.put(kExtents, row_of({extent.device, whole->first_block, extent.first_block - whole->first_block}, from));
    db.insert(kExtents, row_of(extent, to));
  } else {
    db.put(kExtents, row_of(extent, to));
  }
  const auto blocks = static_cast<int64_t>(extent.blocks);
  if (from.state == kFree.state) count_free(db, extent.device, -blocks);
  if (to.state == kFree.state) {
    merge_with_free_neighbours(db, extent);
    count_free(db, extent.device, blocks);
  }
  return true;
}

void move(sql::Transaction& db, const Extents& extents, Holder from, Holder to) {
  prefetch(db, extents, to.state == kFree.state);
  for (const Extent& extent : extents) {
    if (try_move(db, extent, from, to)) continue;
    throw Error(Code::internal_error, fmt::format("The catalog does not have block {} of device {} as {}.",
                                                  extent.first_block, number(extent.device), from.state));
  }
}

Extents find_free(sql::Transaction& db, DeviceId device, uint64_t least_blocks, uint64_t blocks) {
  const size_t most = std::min(kMaxExtentsFound, blocks / std::max<uint64_t>(1, least_blocks));
  Extents found;
  for (const ExtentRow& row : db.all(kShortestFree, device, least_blocks, most)) {
    if (blocks < least_blocks) break;
    db.learn(kExtents, row);
    found.push_back({device, row.extent.first_block, std::min(row.extent.blocks, blocks)});
    blocks -= found.back().blocks;
  }
  if (!found.empty()) return found;
  if (const auto longest = db.first(kLongestFree, device)) found.push_back(longest->extent);
  return found;
}

Extents free_within(sql::Transaction& db, const Extent& range) {
  Extents found;
  for (const auto& [extent, state, owner] : db.rows(kBackwardsFrom, range.device, range.end_block())) {
    if (extent.end_block() <= range.first_block) break;
    const uint64_t first = std::max(extent.first_block, range.first_block);
    if (state == kFree.state)
      found.push_back({range.device, first, std::min(extent.end_block(), range.end_block()) - first});
  }
  return found;
}

Extents reserved_by(sql::Transaction& db, const ReservationId& reservation) {
  db.load(kExtents, kReservedBy, reservation);
  Extents found;
  for (const ExtentRow& row : db.known_ending_with(kExtents, reservation.raw())) {
    if (row.state == reserved(reservation).state) found.push_back(row.extent);
  }
  return found;
}

void prefetch(sql::Transaction& db, const Extents& extents, bool to_free) {
  if (!db.is_shared()) return;
  const auto around = [&](DeviceId device, uint64_t block) {
    if (!known_around(db, device, block)) db.prefetch(kLastStartingBy, device, block);
  };
  for (const Extent& extent : extents) {
    around(extent.device, extent.first_block);
    if (!to_free) continue;
    around(extent.device, extent.first_block - 1);
    around(extent.device, extent.end_block());
    db.prefetch_rows(kDevices, extent.device);
  }
}

void prefetch_free(sql::Transaction& db, DeviceId device, uint64_t blocks) {
  db.prefetch(kShortestFree, device, blocks, 1);
}

void prefetch_reserved(sql::Transaction& db, const ReservationId& reservation) {
  db.prefetch(kReservedBy, reservation);
  db.then([&db, reservation] { prefetch(db, reserved_by(db, reservation), /*to_free=*/true); });
}

}  // namespace crowfly::gateway::extents
