// Turning what a client wrote into its reservation into objects.

#include "gateway/catalog/caches/room.h"
#include "gateway/catalog/prefetch.h"
#include "gateway/catalog/space/extents.h"
#include "gateway/catalog/space/space_catalog.h"
#include "gateway/catalog/steps.h"
#include "layout/placement.h"

namespace crowfly::gateway {
namespace {

// The destinations of `commits` are guesses, which save time if they are right.
void prefetch_commits(sql::Transaction& db, const ReservationId& id, std::span<const Commit> commits) {
  prefetch::reservation(db, id);
  db.prefetch_rows(kDevices);
  extents::prefetch_reserved(db, id);
  for (const Commit& commit : commits) prefetch::commit(db, commit);
}

// One that is live, or that has an ETag because it was committed.
ReservationRow find_for_commit(sql::Transaction& db, const ReservationId& id, const std::string& access_key,
                               bool is_batch) {
  auto reservation = steps::client_reservation(db, id, access_key);
  if (!reservation) throw unknown_reservation();
  if (reservation->key.empty() != is_batch) {
    throw Error(Code::invalid_request, "reserve goes with commit, and reserve-batch with commit-batch.");
  }
  if (reservation->ended_at && !reservation->etag) throw steps::reservation_ended();
  return *std::move(reservation);
}

// Checks that a writer could have written this blob as it was meant to.
void admit(const NewBlob& blob, bool is_encrypted, const std::set<layout::DeviceId>& recorded,
           const layout::Pool& pool) {
  for (const layout::Segment& segment : blob.segments) {
    if (segment.is_encrypted != is_encrypted) {
      throw Error(Code::invalid_layout, "A blob must be encrypted if its grant had a cipher, and only then.");
    }
    for (const layout::Shard& shard : segment.shards) {
      if (recorded.contains(shard.extent.device)) continue;
      throw Error(Code::invalid_layout, fmt::format("The reservation has no controller recorded for device {}.",
                                                    number(shard.extent.device)));
    }
    if (blob.scheme.parity == 0 || pool.protects(segment, blob.scheme)) continue;
    throw Error(Code::invalid_layout,
                "A segment does not have the parity, or the spread over devices, that was granted.");
  }
}

// Stores each in turn, and frees the rest of the reservation.
std::vector<Stored> commit_all(sql::Transaction& db, const RecentUses& uses, const ReservationRow& reservation,
                               std::span<const Commit> commits) {
  const Destination reserved_for = steps::destination_of(db, reservation);
  const BucketRow bucket_row = steps::bucket_row(db, reserved_for.bucket);
  const Bucket& bucket = bucket_row.bucket;
  const caches::Room room(db, uses, bucket_row);
  const auto recorded = steps::devices_with_controllers(db, reservation.id);
  const auto pool = db.memoize(static_cast<uint64_t>(bucket.pool), [&] {
    std::vector<DeviceRecord> devices = steps::devices(db);
    for (DeviceRecord& device : devices) device.is_draining = false;  // That may have begun since the grant.
    return pool_of(devices, bucket.pool);
  });
  std::vector<Stored> stored;
  for (Commit commit : commits) {
    commit.destination =
        reservation.key.empty() ? Destination{reserved_for.bucket, commit.destination.key} : reserved_for;
    auto& blob = std::get<NewBlob>(commit.content);
    blob.reservations = {reservation.id};
    blob.scheme = reservation.scheme;
    blob.pool = bucket.pool;
    admit(blob, reservation.is_encrypted, recorded, *pool);
    stored.push_back(steps::commit(db, commit));
  }
  steps::end_reservation(db, reservation.id, {});
  db.update(kReservations, reservation.id, [&](ReservationRow& row) {
    row.etag = stored.at(0).summary.etag;
    row.version = stored.at(0).version;
  });
  room.make(stored.back().summary.size, reservation.upload_id);
  return stored;
}

struct CommitReservation {
  std::string access_key;
  Commit commit;
  const RecentUses& uses;

  const ReservationId& id() const { return std::get<NewBlob>(commit.content).id; }
  void prefetch(sql::Transaction& db) const { prefetch_commits(db, id(), {&commit, 1}); }

  Stored operator()(sql::Transaction& db) const {
    const ReservationRow reservation = find_for_commit(db, id(), access_key, /*is_batch=*/false);
    if (reservation.etag) return {Summary{.etag = *reservation.etag}, reservation.version.value_or(kNullVersion)};
    return commit_all(db, uses, reservation, {&commit, 1}).front();
  }
};

struct CommitRuns {
  std::string access_key;
  ReservationId id;
  std::vector<Commit> commits;
  const RecentUses& uses;

  void prefetch(sql::Transaction& db) const { prefetch_commits(db, id, commits); }
  size_t keys() const { return commits.size(); }

  // Each commit takes the next row, whose number is its version. So for a retry the first one's tells them all.
  std::vector<VersionId> operator()(sql::Transaction& db) const {
    const ReservationRow reservation = find_for_commit(db, id, access_key, /*is_batch=*/true);
    const auto stored = reservation.etag ? std::vector<Stored>() : commit_all(db, uses, reservation, commits);
    const VersionId first = stored.empty() ? reservation.version.value_or(kNullVersion) : stored.front().version;
    std::vector<VersionId> versions(commits.size());
    for (size_t i = 0; i < versions.size() && first != kNullVersion; ++i) {
      versions[i] = VersionId{static_cast<uint64_t>(first) + i};
      if (stored.empty() || stored[i].version == versions[i]) continue;
      throw Error(Code::internal_error, "The versions of a batch do not follow one another.");
    }
    return versions;
  }
};

}  // namespace

Future<Stored> SpaceCatalog::commit_reservation(std::string access_key, Commit commit) {
  return caches::write(database_, uses_, CommitReservation{std::move(access_key), std::move(commit), uses_});
}

Future<std::vector<VersionId>> SpaceCatalog::commit_batch(std::string access_key, ReservationId id,
                                                          std::vector<Commit> commits) {
  return caches::write(database_, uses_, CommitRuns{std::move(access_key), id, std::move(commits), uses_});
}

}  // namespace crowfly::gateway
