// The reservations that gateways write into.

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/extents.h"
#include "gateway/catalog/granter.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

using layout::DeviceId;
using layout::Extent;

bool is_unended(sql::Connection& db, const ReservationId& id) {
  return db.number("SELECT ended_at IS NULL FROM reservations WHERE id = ?", id) != 0;
}

void free_reserved(sql::Connection& db, const ReservationId& id, const std::vector<Extent>& unused) {
  steps::require_unended(db, id);
  for (const Extent& extent : unused) extents::move(db, extent, extents::reserved(id), extents::kFree);
}

}  // namespace

void steps::require_unended(sql::Connection& db, const ReservationId& arena) {
  if (is_unended(db, arena)) return;
  throw Error(Code::service_unavailable,
              "This gateway was silent for a lease, and the others fenced its writes; try again.");
}

Future<ReservationId> SpaceCatalog::open_arena(std::optional<protocol::Controller> controller) {
  return database_.write([gateway = database_.gateway(), controller = std::move(controller)](sql::Connection& db) {
    const ReservationId id = new_blob_id();
    db.run("INSERT INTO reservations (id) VALUES (?)", id);
    if (db.is_postgres()) db.run("INSERT INTO arenas (id, gateway) VALUES (?, ?)", id, gateway);
    if (controller) steps::record_controller(db, id, *controller);
    return id;
  });
}

Future<std::vector<Extent>> SpaceCatalog::refill_arena(ReservationId arena, DeviceId device, std::vector<Extent> unused,
                                                       uint64_t least_blocks, uint64_t blocks, bool is_upkeep) {
  return database_.write_routine([=, unused = std::move(unused)](sql::Connection& db) {
    steps::require_allocation_allowed(db);
    free_reserved(db, arena, unused);
    auto found = find_room(db, device, least_blocks, blocks, is_upkeep);
    for (const Extent& extent : found) extents::move(db, extent, extents::kFree, extents::reserved(arena));
    return found;
  });
}

Future<> SpaceCatalog::free_from_arena(ReservationId arena, std::vector<Extent> unused) {
  return database_.write(
      [arena, unused = std::move(unused)](sql::Connection& db) { free_reserved(db, arena, unused); });
}

Future<bool> SpaceCatalog::close_arena(ReservationId arena, bool in_doubt) {
  return database_.write([arena, in_doubt](sql::Connection& db) {
    if (!is_unended(db, arena)) return false;
    if (db.is_postgres()) db.run("DELETE FROM arenas WHERE id = ?", arena);
    steps::end_reservation(db, arena, in_doubt ? steps::devices_with_controllers(db, arena) : std::set<DeviceId>());
    return true;
  });
}

}  // namespace crowfly::gateway
