// The reservations that gateways write into.

#include "gateway/catalog/space/allocator.h"
#include "gateway/catalog/space/space_catalog.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

bool is_unended(sql::Transaction& db, const ReservationId& id) {
  const auto row = db.get(kReservations, id);
  return row && !row->ended_at;
}

void free_reserved(sql::Transaction& db, const ReservationId& id, const extents::Extents& unused) {
  steps::require_unended(db, id);
  extents::move(db, unused, extents::reserved(id), extents::kFree);
}

}  // namespace

void steps::require_unended(sql::Transaction& db, const ReservationId& arena) {
  if (is_unended(db, arena)) return;
  throw Error(Code::service_unavailable,
              "This gateway was silent for a lease, and the others fenced its writes; try again.");
}

Future<ReservationId> SpaceCatalog::open_arena(std::optional<protocol::Controller> controller) {
  return database_.write_ahead(
      [gateway = database_.gateway(), controller = std::move(controller)](sql::Transaction& db) {
        const ReservationId id = new_blob_id();
        db.insert(kReservations, {id});
        if (controller) db.insert(kControllers, {id, *controller});
        steps::record_arena_owner(db, id, gateway);
        return id;
      });
}

Future<extents::Extents> SpaceCatalog::refill_arena(ReservationId arena, layout::DeviceId device,
                                                    extents::Extents unused, uint64_t least_blocks, uint64_t blocks,
                                                    Claimant claimant) {
  const auto work = [=, unused = std::move(unused)](sql::Transaction& db) {
    steps::require_allocation_allowed(db);
    free_reserved(db, arena, unused);
    auto found = find_room(db, device, least_blocks, blocks, claimant);
    extents::move(db, found, extents::kFree, extents::reserved(arena));
    return found;
  };
  // Even for a client, since a snapshot may be waiting for its turn at the arena.
  return database_.write(work, Job::Priority::snapshot);
}

Future<> SpaceCatalog::free_from_arena(ReservationId arena, extents::Extents unused) {
  return database_.write_ahead(
      [arena, unused = std::move(unused)](sql::Transaction& db) { free_reserved(db, arena, unused); });
}

Future<bool> SpaceCatalog::close_arena(ReservationId arena, bool in_doubt) {
  return database_.write_ahead([arena, in_doubt](sql::Transaction& db) {
    if (!is_unended(db, arena)) return false;
    steps::end_reservation(db, arena,
                           in_doubt ? steps::devices_with_controllers(db, arena) : std::set<layout::DeviceId>());
    steps::forget_arena_owner(db, arena);
    return true;
  });
}

}  // namespace crowfly::gateway
