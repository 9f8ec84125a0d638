// Remembering where blocks were reclaimed, until their device has been told.

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/extents.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

using layout::Extent;

constexpr uint64_t kGrainBlocks = 256;  // Neighbours that are reclaimed one by one share a row.
constexpr uint64_t kLeastBlocks = 16;   // A shorter run is not worth a command.
constexpr size_t kExtentsPerBatch = 64;

void note(sql::Connection& db, layout::DeviceId device, uint64_t first_block, uint64_t end_block) {
  db.run(
      "INSERT INTO reclaimed VALUES (?1, ?2, ?3) ON CONFLICT (device, first_block) DO UPDATE SET end_block = "
      "max(reclaimed.end_block, ?3)",
      device, first_block, end_block);
}

// Removes the first of a device's rows, or so many blocks from its start.
std::optional<Extent> take_first(sql::Connection& db, layout::DeviceId device, uint64_t most_blocks) {
  Extent whole{device};
  if (auto row = db.query("SELECT first_block, end_block FROM reclaimed WHERE device = ? ORDER BY 1 LIMIT 1", device);
      row.next()) {
    whole = {device, row.number(0), row.number(1) - row.number(0)};
  }
  if (whole.blocks == 0) return std::nullopt;
  db.run("DELETE FROM reclaimed WHERE device = ? AND first_block = ?", device, whole.first_block);
  if (whole.blocks > most_blocks) note(db, device, whole.first_block + most_blocks, whole.end_block());
  return Extent{device, whole.first_block, std::min(whole.blocks, most_blocks)};
}

}  // namespace

void steps::note_reclaimed(sql::Connection& db, const Extent& extent) {
  note(db, extent.device, extent.first_block / kGrainBlocks * kGrainBlocks,
       layout::round_up(extent.end_block(), kGrainBlocks));
}

Future<std::vector<layout::DeviceId>> SpaceCatalog::devices_to_deallocate() {
  return database_.read([](sql::Connection& db) {
    std::vector<layout::DeviceId> devices;
    if (!steps::cluster(db).may_allocate()) return devices;
    // On one that is nearly full, writers need the blocks more.
    for (auto row = db.query("SELECT id FROM devices WHERE draining = 0 AND free_blocks > blocks / 10 AND "
                             "EXISTS (SELECT 1 FROM reclaimed WHERE device = id)");
         row.next();) {
      devices.push_back(row.number<layout::DeviceId>(0));
    }
    return devices;
  });
}

Future<std::vector<Extent>> SpaceCatalog::reserve_reclaimed(ReservationId arena, layout::DeviceId device,
                                                            uint64_t most_blocks) {
  return database_.write([=](sql::Connection& db) mutable {
    steps::require_unended(db, arena);
    std::vector<Extent> reserved;
    for (size_t rows = 0; rows < kExtentsPerBatch && most_blocks >= kLeastBlocks; ++rows) {
      const auto reclaimed = take_first(db, device, most_blocks);
      if (!reclaimed) break;
      most_blocks -= reclaimed->blocks;
      for (const Extent& extent : extents::free_within(db, *reclaimed)) {
        if (extent.blocks < kLeastBlocks) continue;
        extents::move(db, extent, extents::kFree, extents::reserved(arena));
        reserved.push_back(extent);
      }
    }
    return reserved;
  });
}

Future<> SpaceCatalog::forget_reclaimed(layout::DeviceId device) {
  return database_.write([device](sql::Connection& db) { db.run("DELETE FROM reclaimed WHERE device = ?", device); });
}

}  // namespace crowfly::gateway
