#include "gateway/catalog/catalog.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/extents.h"

namespace crowfly::gateway {
namespace {

using layout::DeviceId;

constexpr size_t kPageWeight = 512;  // Entries and controllers together. One entry may take a page past it.
constexpr size_t kExtentsPerBatch = 256;

void describe(sql::Connection& db, const ReservationId& reservation, Quarantined& entry) {
  auto origin = db.query(
      "SELECT ended_at, bucket, (SELECT name FROM buckets WHERE id = r.bucket), key FROM reservations r WHERE id = ?",
      reservation);
  if (!origin.next()) throw Error(Code::internal_error, "The catalog has quarantined blocks of no reservation.");
  entry.since = WallTime(std::chrono::milliseconds(origin.number(0)));
  entry.writer = origin.is_null(1) ? "gateway" : "client";
  entry.bucket = origin.string(2);
  entry.key = origin.string(3);
  auto row = db.query(
      "SELECT path, host_nqn, id, head FROM controllers WHERE reservation = ? AND device = ? ORDER BY 1, 2, 3, 4",
      reservation, entry.device);
  while (row.next()) {
    entry.controllers.push_back({.path = row.string(0),
                                 .host_nqn = row.string(1),
                                 .id = row.number<uint16_t>(2),
                                 .device = entry.device,
                                 .head = row.string(3)});
  }
}

}  // namespace

Future<protocol::QuarantineReply> SpaceCatalog::list_quarantine(protocol::QuarantineRequest request) {
  return database_.read([request](sql::Connection& db) {
    protocol::QuarantineReply page;
    auto row = db.scan(
        "SELECT owner, device, sum(blocks) FROM extents INDEXED BY quarantined_extents "
        "WHERE state = 'quarantined' AND owner >= ?1 AND (owner > ?1 OR device > ?2) "
        "GROUP BY owner, device ORDER BY owner, device",
        request.after_reservation, request.after_device);
    for (size_t weight = 0; row.next();) {
      page.truncated = weight >= kPageWeight;
      if (page.truncated) break;
      Quarantined& entry = page.entries.emplace_back();
      entry.reservation = row.id<ReservationId>(0).hex();
      entry.device = row.number<uint32_t>(1);
      entry.bytes = row.number(2) * layout::kBlockBytes;
      describe(db, row.id<ReservationId>(0), entry);
      weight += 1 + entry.controllers.size();
    }
    return page;
  });
}

Future<> SpaceCatalog::forget_controllers(ReservationId reservation, std::vector<protocol::Controller> gone) {
  return database_.write([reservation, gone = std::move(gone)](sql::Connection& db) {
    if (db.number("SELECT quarantined FROM reservations WHERE id = ?", reservation) == 0) return;
    for (const protocol::Controller& controller : gone) {
      db.run(
          "DELETE FROM controllers WHERE reservation = ? AND device = ? AND path = ? AND host_nqn = ? AND id = ? "
          "AND head = ?",
          reservation, controller.device, controller.path, controller.host_nqn, controller.id, controller.head);
    }
  });
}

Future<uint64_t> SpaceCatalog::free_quarantine(ReservationId reservation, DeviceId device) {
  return database_.write([reservation, device](sql::Connection& db) -> uint64_t {
    if (db.number("SELECT 1 FROM controllers WHERE reservation = ? AND device = ? LIMIT 1", reservation, device) != 0)
      return 0;
    std::vector<layout::Extent> batch;
    for (auto row = db.query("SELECT first_block, blocks FROM extents INDEXED BY quarantined_extents "
                             "WHERE state = 'quarantined' AND owner = ? AND device = ? LIMIT ?",
                             reservation, device, kExtentsPerBatch);
         row.next();) {
      batch.push_back({device, row.number(0), row.number(1)});
    }
    uint64_t bytes = 0;
    for (const layout::Extent& extent : batch) {
      extents::move(db, extent, extents::quarantined(reservation), extents::kFree);
      bytes += extent.blocks * layout::kBlockBytes;
    }
    if (bytes > 0 &&
        db.number("SELECT 1 FROM extents WHERE state = 'quarantined' AND owner = ? LIMIT 1", reservation) == 0) {
      db.run("DELETE FROM controllers WHERE reservation = ?", reservation);
      db.run("UPDATE reservations SET quarantined = 0 WHERE id = ?", reservation);
    }
    return bytes;
  });
}

}  // namespace crowfly::gateway
