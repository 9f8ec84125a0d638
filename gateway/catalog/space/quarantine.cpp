#include "gateway/catalog/space/extents.h"
#include "gateway/catalog/space/space_catalog.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

using layout::DeviceId;

constexpr size_t kPageWeight = 512;  // Entries and controllers together. One entry may take a page past it.
constexpr size_t kExtentsPerBatch = 256;

const sql::Scan<std::tuple<ReservationId, DeviceId, uint64_t>(ReservationId, DeviceId)> kQuarantineAfter{
    {kExtents},
    sql::with_hints("SELECT owner, device, sum(blocks) FROM extents {} WHERE state = 'quarantined' AND owner >= $1 AND "
                    "(owner > $1 OR device > $2) GROUP BY owner, device ORDER BY owner, device",
                    "INDEXED BY quarantined_extents")};
const sql::Select<layout::Extent(ReservationId, DeviceId, size_t)> kQuarantinedOn{
    {kExtents},
    sql::with_hints("SELECT device, first_block, blocks FROM extents {} "
                    "WHERE state = 'quarantined' AND owner = $1 AND device = $2 LIMIT $3",
                    "INDEXED BY quarantined_extents")};
const sql::Select<bool(ReservationId)> kHasQuarantine{
    {kExtents}, "SELECT 1 FROM extents WHERE state = 'quarantined' AND owner = $1 LIMIT 1"};
const sql::Select<protocol::Controller(ReservationId, DeviceId)> kControllersOn{
    {kControllers},
    "SELECT device, path, host_nqn, id, head FROM controllers WHERE reservation = $1 AND device = $2 ORDER BY 2, 3, 4, "
    "5"};

Quarantined describe(sql::Transaction& db, const ReservationId& id, DeviceId device, uint64_t blocks) {
  db.prefetch(kControllersOn, id, device);
  const ReservationRow origin = db.at(kReservations, id);
  Quarantined entry;
  entry.reservation = id.hex();
  entry.device = number(device);
  entry.bytes = blocks * layout::kBlockBytes;
  entry.since = origin.ended_at.value_or(WallTime());
  entry.writer = origin.bucket ? "client" : "gateway";
  if (const auto row = origin.bucket ? db.get(kBuckets, *origin.bucket) : std::nullopt) entry.bucket = row->bucket.name;
  entry.key = origin.key;
  for (const protocol::Controller& one : db.rows(kControllersOn, id, device)) {
    entry.controllers.push_back(
        {.path = one.path, .host_nqn = one.host_nqn, .id = one.id, .device = entry.device, .head = one.head});
  }
  return entry;
}

}  // namespace

Future<protocol::QuarantineReply> SpaceCatalog::list_quarantine(protocol::QuarantineRequest request) {
  return database_.read([request](sql::Transaction& db) {
    protocol::QuarantineReply page;
    size_t weight = 0;
    for (const auto& [id, device, blocks] :
         db.rows(kQuarantineAfter, request.after_reservation, request.after_device)) {
      page.truncated = weight >= kPageWeight;
      if (page.truncated) break;
      page.entries.push_back(describe(db, id, device, blocks));
      weight += 1 + page.entries.back().controllers.size();
    }
    return page;
  });
}

Future<> SpaceCatalog::forget_controllers(ReservationId reservation, std::vector<protocol::Controller> gone) {
  return database_.write_ahead([reservation, gone = std::move(gone)](sql::Transaction& db) {
    for (const protocol::Controller& controller : gone) db.prefetch_rows(kControllers, reservation, controller);
    const auto row = db.get(kReservations, reservation);
    if (!row || !row->is_quarantined) return;
    for (const protocol::Controller& controller : gone) db.erase(kControllers, reservation, controller);
  });
}

Future<uint64_t> SpaceCatalog::free_quarantine(ReservationId reservation, DeviceId device) {
  return database_.write_ahead([reservation, device](sql::Transaction& db) -> uint64_t {
    if (db.first(kControllersOn, reservation, device)) return 0;
    const extents::Extents batch = db.all(kQuarantinedOn, reservation, device, kExtentsPerBatch);
    extents::move(db, batch, extents::quarantined(reservation), extents::kFree);
    if (!batch.empty() && !db.value(kHasQuarantine, reservation)) {
      db.erase_under(kControllers, reservation);
      db.update(kReservations, reservation, [](ReservationRow& row) { row.is_quarantined = false; });
    }
    uint64_t blocks = 0;
    for (const layout::Extent& extent : batch) blocks += extent.blocks;
    return blocks * layout::kBlockBytes;
  });
}

}  // namespace crowfly::gateway
