// Remembering where blocks were reclaimed, until their device has been told.

#include "gateway/catalog/space/extents.h"
#include "gateway/catalog/space/space_catalog.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

using layout::Extent;

constexpr uint64_t kGrainBlocks = 256;  // Neighbours that are reclaimed one by one share a row.
constexpr uint64_t kLeastBlocks = 16;   // A shorter run is not worth a command.
constexpr size_t kRangesPerBatch = 64;

const sql::Select<ReclaimedRow(layout::DeviceId)> kFirstReclaimed{
    {kReclaimed}, kReclaimed.select() + " WHERE device = $1 ORDER BY first_block LIMIT 1"};
// On one that is nearly full, writers need the blocks more.
const sql::Select<layout::DeviceId()> kDevicesToDeallocate{
    {kDevices, kReclaimed},
    "SELECT id FROM devices WHERE draining = 0 AND free_blocks > blocks / 10 AND "
    "EXISTS (SELECT 1 FROM reclaimed WHERE device = id)"};

void note(sql::Transaction& db, const ReclaimedRow& range) {
  const auto noted = db.get(kReclaimed, range.device, range.first_block);
  if (!noted || noted->end_block < range.end_block) db.put(kReclaimed, range);
}

// Removes the first of a device's rows, or so many blocks from its start.
std::optional<Extent> take_first(sql::Transaction& db, layout::DeviceId device, uint64_t most_blocks) {
  const auto row = db.first(kFirstReclaimed, device);
  if (!row) return std::nullopt;
  db.learn(kReclaimed, *row);
  db.erase(kReclaimed, device, row->first_block);
  const Extent taken{device, row->first_block, std::min(row->end_block - row->first_block, most_blocks)};
  if (taken.end_block() < row->end_block) note(db, {device, taken.end_block(), row->end_block});
  return taken;
}

}  // namespace

void steps::note_reclaimed(sql::Transaction& db, const std::vector<Extent>& freed) {
  const auto start_of = [](const Extent& extent) { return extent.first_block / kGrainBlocks * kGrainBlocks; };
  for (const Extent& extent : freed) db.prefetch_rows(kReclaimed, extent.device, start_of(extent));
  for (const Extent& extent : freed) {
    note(db, {extent.device, start_of(extent), layout::round_up(extent.end_block(), kGrainBlocks)});
  }
}

Future<std::vector<layout::DeviceId>> SpaceCatalog::devices_to_deallocate() {
  return database_.read([](sql::Transaction& db) {
    return steps::cluster(db).may_allocate() ? db.all(kDevicesToDeallocate) : std::vector<layout::DeviceId>();
  });
}

Future<std::vector<Extent>> SpaceCatalog::reserve_reclaimed(ReservationId arena, layout::DeviceId device,
                                                            uint64_t most_blocks) {
  return database_.write([=](sql::Transaction& db) {
    steps::require_unended(db, arena);
    std::vector<Extent> reserved;
    for (uint64_t rows = 0, left = most_blocks; rows < kRangesPerBatch && left >= kLeastBlocks; ++rows) {
      const auto reclaimed = take_first(db, device, left);
      if (!reclaimed) break;
      left -= reclaimed->blocks;
      std::vector<Extent> free = extents::free_within(db, *reclaimed);
      std::erase_if(free, [](const Extent& extent) { return extent.blocks < kLeastBlocks; });
      extents::move(db, free, extents::kFree, extents::reserved(arena));
      reserved.insert(reserved.end(), free.begin(), free.end());
    }
    return reserved;
  });
}

Future<> SpaceCatalog::forget_reclaimed(layout::DeviceId device) {
  return database_.write([device](sql::Transaction& db) { db.erase_under(kReclaimed, device); });
}

}  // namespace crowfly::gateway
