#pragma once

#include <functional>

#include "gateway/catalog/records.h"
#include "platform/async/future.h"
#include "protocol/admin/quarantine.h"

namespace crowfly::gateway {

class Database;
class RecentUses;

// Who holds each block: reservations, arenas, quarantine, and what waits to be reclaimed.
class SpaceCatalog {
 public:
  SpaceCatalog(Database& database, const RecentUses& uses) : database_(database), uses_(uses) {}

  // Clients' reservations. A grant's `lease` and `cluster` are left for the caller.
  Future<protocol::Grant> reserve(Reserver reserver, protocol::ReserveRequest request, DeviceChoice choice);
  Future<std::optional<ReservedFor>> find_reservation(std::string access_key, ReservationId id);
  Future<protocol::Grant> extend(std::string access_key, protocol::ExtendRequest request, DeviceChoice choice);
  // The reservation says where the commit's NewBlob goes; its own destination is a guess, which saves time if it is
  // right. A retry gets only the first one's ETag and version.
  Future<Stored> commit_reservation(std::string access_key, Commit commit);
  // A batch's reservation has no key, and a segment for each run.
  Future<protocol::Grant> reserve_batch(Reserver reserver, std::vector<uint64_t> runs, DeviceChoice choice);
  // All or none, in order, into the reservation's bucket. Gives their versions, to a retry too.
  Future<std::vector<VersionId>> commit_batch(std::string access_key, ReservationId id, std::vector<Commit> commits);
  Future<> release(std::string access_key, protocol::ReleaseRequest request);

  // Arenas: a gateway's own reservations, each on one device. A file, which a lock fences, has no controller.
  Future<ReservationId> open_arena(std::optional<protocol::Controller> controller);
  // Frees `unused`, then reserves about `blocks`, in extents of `least_blocks` or more; failing that, the longest.
  Future<std::vector<layout::Extent>> refill_arena(ReservationId arena, layout::DeviceId device,
                                                   std::vector<layout::Extent> unused, uint64_t least_blocks,
                                                   uint64_t blocks, Claimant claimant = Claimant::client);
  Future<> free_from_arena(ReservationId arena, std::vector<layout::Extent> unused);
  Future<bool> close_arena(ReservationId arena, bool in_doubt);  // False if it had been ended already.

  // Quarantine. A page leaves its controllers' states and reasons for the caller.
  Future<protocol::QuarantineReply> list_quarantine(protocol::QuarantineRequest request);
  Future<> forget_controllers(ReservationId reservation, std::vector<protocol::Controller> gone);
  // Frees a bounded batch, unless a controller is still recorded there, and returns its bytes.
  Future<uint64_t> free_quarantine(ReservationId reservation, layout::DeviceId device);

  // Keeps the blocks of these generations for another lease, even if they have been retired.
  Future<> hold(std::vector<layout::BlobVersion> blobs);

  // Sweeping.
  Future<Survey> survey();
  Future<bool> reclaim(uint64_t last_ticket);            // A bounded batch; true if there may be more.
  Future<bool> expire(Survey::Reservation reservation);  // False if it has been renewed or ended since.
  Future<bool> forget_old_records();                     // A bounded batch; true if there may be more.

  // Deallocation. An arena borrows the blocks for it, so that it is fenced as a write is.
  Future<std::vector<layout::DeviceId>> devices_to_deallocate();
  Future<std::vector<layout::Extent>> reserve_reclaimed(ReservationId arena, layout::DeviceId device,
                                                        uint64_t most_blocks);
  Future<> forget_reclaimed(layout::DeviceId device);

 private:
  Database& database_;
  const RecentUses& uses_;
};

}  // namespace crowfly::gateway
