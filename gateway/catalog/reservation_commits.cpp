// Turning what a client wrote into its reservation into objects.

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/client_reservation.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/extents.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

using layout::Extent;

void rehearse_commit(sql::Connection& db, const ReservationId& id, const std::string& access_key,
                     const Destination& destination) {
  find_client_reservation(db, id, access_key);
  steps::devices_with_controllers(db, id);
  steps::devices(db);
  extents::reserved_by(db, id);
  steps::rehearse_writing(db, destination);
}

// One that is live, or that has an ETag because it was committed.
ClientReservation find_for_commit(sql::Connection& db, const ReservationId& id, const std::string& access_key,
                                  bool is_batch) {
  auto reservation = find_client_reservation(db, id, access_key);
  if (!reservation) throw unknown_reservation();
  if (reservation->destination.key.empty() != is_batch) {
    throw Error(Code::invalid_request, "reserve goes with commit, and reserve-batch with commit-batch.");
  }
  if (reservation->ended && !reservation->etag) throw reservation_ended();
  return *std::move(reservation);
}

// Draining may have begun since the grant.
std::shared_ptr<const layout::Pool> pool_with_draining(sql::Connection& db, PoolId pool) {
  return db.memo().recall(std::to_string(static_cast<uint64_t>(pool)), [&] {
    std::vector<DeviceRecord> devices = steps::devices(db);
    for (DeviceRecord& device : devices) device.is_draining = false;
    return std::make_shared<layout::Pool>(pool_of(devices, pool));
  });
}

// Checks that a writer could have written these blobs as it was meant to, and gives them their blocks. Frees the rest.
void admit(sql::Connection& db, const ReservationId& id, const Granter::Terms& terms, std::span<Commit> commits) {
  const layout::Scheme& scheme = terms.scheme;
  const auto recorded = steps::devices_with_controllers(db, id);
  const auto pool = pool_with_draining(db, terms.pool);
  std::vector<extents::Claim> claims;
  for (Commit& commit : commits) {
    auto& blob = std::get<NewBlob>(commit.content);
    for (const layout::Segment& segment : blob.segments) {
      if (segment.is_encrypted != terms.is_encrypted) {
        throw Error(Code::invalid_layout, "A blob must be encrypted if its grant had a cipher, and only then.");
      }
      for (const layout::Shard& shard : segment.shards) {
        if (commit.summary.size > 0) claims.push_back({shard.extent, blob.id});
        if (recorded.contains(shard.extent.device)) continue;
        throw Error(Code::invalid_layout, "The reservation has no controller recorded for device " +
                                              std::to_string(number(shard.extent.device)) + ".");
      }
      if (scheme.parity == 0 || pool->protects(segment, scheme)) continue;
      throw Error(Code::invalid_layout,
                  "A segment does not have the parity, or the spread over devices, that was granted.");
    }
    blob.scheme = scheme;
    blob.pool = terms.pool;
    blob.is_live = true;
  }
  for (const Extent& unused : extents::deal(db, id, extents::reserved_by(db, id), std::move(claims))) {
    extents::move(db, unused, extents::reserved(id), extents::kFree);
  }
}

void end_as_committed(sql::Connection& db, const ReservationId& id, const ClientReservation& reservation,
                      const std::string& etag, VersionId version) {
  quotas::count_pending(db, reservation.destination.bucket.id,
                        quotas::less(reservation.charged.bytes, reservation.charged.objects));
  db.gather("DELETE FROM controllers WHERE reservation = ?", id);
  db.run(
      "UPDATE reservations SET ended_at = ?, etag = ?, version = ?, charged_bytes = 0, charged_objects = 0 "
      "WHERE id = ?",
      wall_time(), etag, version, id);
}

// Each commit takes the next row, whose number is its version. So the first one's tells them all.
VersionId version_in_batch(VersionId first, size_t index) {
  return first == kNullVersion ? first : VersionId{static_cast<uint64_t>(first) + index};
}

}  // namespace

Future<Stored> SpaceCatalog::commit_reservation(std::string access_key, Commit commit) {
  auto rehearsal = [access_key, id = std::get<NewBlob>(commit.content).id, foreseen = commit.destination](
                       sql::Connection& db) { rehearse_commit(db, id, access_key, foreseen); };
  return database_.write_routine(std::move(rehearsal), [access_key = std::move(access_key),
                                                        commit = std::move(commit)](sql::Connection& db) mutable {
    const ReservationId id = std::get<NewBlob>(commit.content).id;
    const ClientReservation reservation = find_for_commit(db, id, access_key, /*is_batch=*/false);
    if (reservation.etag) return Stored{Summary{.etag = *reservation.etag}, reservation.version};
    const quotas::Guard quota(db, steps::bucket_id(db, reservation.destination.bucket));
    commit.destination = reservation.destination;
    steps::refuse_early(db, commit);
    admit(db, id, reservation.terms, {&commit, 1});
    Stored stored = steps::commit(db, commit);
    end_as_committed(db, id, reservation, stored.summary.etag, stored.version);
    quota.check();
    return stored;
  });
}

Future<std::vector<VersionId>> SpaceCatalog::commit_batch(std::string access_key, ReservationId id,
                                                          std::vector<Commit> commits) {
  auto rehearsal = [access_key, id, foreseen = commits.at(0).destination](sql::Connection& db) {
    rehearse_commit(db, id, access_key, foreseen);
  };
  return database_.write_routine(std::move(rehearsal), [access_key = std::move(access_key), id,
                                                        commits = std::move(commits)](sql::Connection& db) mutable {
    const ClientReservation reservation = find_for_commit(db, id, access_key, /*is_batch=*/true);
    std::vector<VersionId> versions(commits.size());
    if (reservation.etag) {
      for (size_t i = 0; i < versions.size(); ++i) versions[i] = version_in_batch(reservation.version, i);
      return versions;
    }
    const quotas::Guard quota(db, steps::bucket_id(db, reservation.destination.bucket));
    admit(db, id, reservation.terms, commits);
    std::vector<const std::string*> keys;
    keys.reserve(commits.size());
    for (const Commit& commit : commits) keys.push_back(&commit.destination.key);
    steps::rehearse_changing(db, steps::find_bucket(db, reservation.destination.bucket), keys);
    for (size_t i = 0; i < commits.size(); ++i) {
      commits[i].destination.bucket = reservation.destination.bucket;
      versions[i] = steps::commit(db, commits[i]).version;
      if (versions[i] != version_in_batch(versions[0], i)) {
        throw Error(Code::internal_error, "The versions of a batch do not follow one another.");
      }
    }
    end_as_committed(db, id, reservation, commits.at(0).summary.etag, versions[0]);
    quota.check();
    return versions;
  });
}

}  // namespace crowfly::gateway
