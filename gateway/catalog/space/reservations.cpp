// Clients' reservations, from their first grant until they are forgotten.

#include <algorithm>
#include <numeric>

#include "gateway/catalog/caches/eviction.h"
#include "gateway/catalog/prefetch.h"
#include "gateway/catalog/space/allocator.h"
#include "gateway/catalog/space/space_catalog.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

constexpr std::chrono::hours kResultsKept{1};
constexpr size_t kRecordsPerSweep = 2'000;
constexpr uint64_t kMaxControllers = 4'096;
constexpr uint64_t kModestStepBytes = 4 << 20;
constexpr uint64_t kQuotasReservable = 3;

const sql::Select<Survey::Reservation()> kLiveReservations{
    {kReservations},
    "SELECT id, renewals FROM reservations WHERE quarantined = 0 AND ended_at IS NULL AND bucket IS NOT NULL"};
const sql::Select<ReservationRow(WallTime, size_t)> kEndedBefore{
    {kReservations}, kReservations.select() + " WHERE quarantined = 0 AND ended_at < $1 LIMIT $2"};
const sql::Lookup<BucketRow(ReservationId)> kBucketOfReservation{
    {kBuckets, kReservations},
    sql::with_batch_form(kBuckets.select() + " WHERE id = (SELECT bucket FROM reservations r WHERE r.id = {0})")};

// As with an upload through the gateway, only the commit counts in quotas; this refuses early what that would refuse.
// Writers that reserve far ahead of their bytes share one quota's worth, which leaves the rest for those that do not.
void check_quotas(sql::Transaction& db, const Bucket& bucket, const ReservationRow& reservation, uint64_t bytes,
                  uint64_t expected_bytes) {
  const quotas::Guard quota(db, bucket.id);
  if (!quota.is_limited()) return;
  if (!reservation.key.empty()) {
    quota.foresee(quotas::growth(db, bucket, steps::destination_of(db, reservation),
                                 std::max(reservation.bytes + bytes, expected_bytes)));
  }
  const bool is_far_ahead = bytes > std::max(expected_bytes, reservation.bytes / 4 + kModestStepBytes);
  quota.check_reserving(bytes, is_far_ahead ? 1 : kQuotasReservable);
}

void check_size(uint64_t had, uint64_t more) {
  if (more <= layout::kMaxBlobBytes - had) return;
  throw Error(Code::entity_too_large, "One write is at most 1 TiB; use a multipart upload.");
}

Allocator::Terms terms_of(const BucketRow& bucket, const layout::Scheme& scheme, bool is_encrypted) {
  return {scheme, is_encrypted, bucket.bucket.pool, bucket.is_cache() ? Claimant::cache : Claimant::client};
}

// Adds segments for `bytes` to those that a reservation has.
std::vector<layout::Segment> grow(sql::Transaction& db, ReservationRow& reservation, const BucketRow& bucket,
                                  uint64_t bytes, const DeviceChoice& choice) {
  Allocator allocator(db, reservation.id, terms_of(bucket, reservation.scheme, reservation.is_encrypted), choice);
  std::vector<layout::Segment> segments;
  for (const uint64_t end = reservation.bytes + layout::round_up(bytes, layout::kChunkBytes);
       reservation.bytes < end;) {
    auto segment = allocator.take(reservation.bytes, end - reservation.bytes);
    if (segment) reservation.shards += segment->data_shards();
    if (!segment || reservation.shards > layout::kMaxBlobShards) throw pool_is_full(bytes);
    reservation.bytes = segment->end();
    segments.push_back(std::move(*segment));
  }
  return segments;
}

ReservationRow new_reservation(const Reserver& reserver, const Destination& to, const Bucket& bucket) {
  return {new_blob_id(), reserver.access_key, bucket.id,     to.key,
          to.upload_id,  to.part_number,      bucket.scheme, reserver.is_encrypted};
}

struct Reserve {
  Reserver reserver;
  protocol::ReserveRequest request;
  DeviceChoice choice;

  Destination destination() const { return {reserver.bucket, request.key, request.upload_id, request.part_number}; }

  void prefetch(sql::Transaction& db) const {
    prefetch::destination(db, destination());
    prefetch::allocation(db);
  }

  protocol::Grant operator()(sql::Transaction& db) const {
    steps::check_destination(db, destination(), {}, {});
    if (!request.writes_parity) {
      throw Error(Code::access_denied, "This client does not write parity. Upgrade it, or use plain S3.");
    }
    const BucketRow row = steps::bucket_row(db, reserver.bucket);
    const Bucket& bucket = row.bucket;
    caches::require_fits(row, request.expected_bytes);
    ReservationRow reservation = new_reservation(reserver, destination(), bucket);
    check_size(0, request.bytes);
    check_quotas(db, bucket, reservation, request.bytes, std::min(request.expected_bytes, layout::kMaxBlobBytes));
    check_room(db, bucket, request.expected_bytes);
    protocol::Grant grant{.blob = reservation.id, .is_encrypted = reserver.is_encrypted};
    grant.segments = grow(db, reservation, row, request.bytes, choice);
    db.insert(kReservations, reservation);
    return grant;
  }
};

struct ReserveRuns {
  Reserver reserver;
  std::vector<uint64_t> runs;
  DeviceChoice choice;

  void prefetch(sql::Transaction& db) const {
    prefetch::destination(db, {reserver.bucket});
    prefetch::allocation(db);
  }

  protocol::Grant operator()(sql::Transaction& db) const {
    const BucketRow row = steps::bucket_row(db, reserver.bucket);
    const Bucket& bucket = row.bucket;
    const ReservationRow reservation = new_reservation(reserver, {}, bucket);
    protocol::Grant grant{.blob = reservation.id, .is_each_encrypted = reserver.is_encrypted};
    const uint64_t all_bytes = std::reduce(runs.begin(), runs.end());
    check_quotas(db, bucket, reservation, all_bytes, all_bytes);
    // Each object of a run has its own key, and its tags in its layout.
    Allocator allocator(db, grant.blob, terms_of(row, bucket.scheme, /*is_encrypted=*/false), choice);
    for (const uint64_t bytes : runs) {
      auto segment = allocator.take(grant.segments.empty() ? 0 : grant.segments.back().end(), bytes);
      if (!segment || segment->bytes < bytes) {
        throw Error(Code::insufficient_storage,
                    fmt::format("The pool has no run of {} free bytes for a batch.", bytes));
      }
      grant.segments.push_back(std::move(*segment));
    }
    db.insert(kReservations, reservation);
    return grant;
  }
};

struct Extend {
  std::string access_key;
  protocol::ExtendRequest request;
  DeviceChoice choice;

  void prefetch(sql::Transaction& db) const {
    prefetch::reservation(db, request.blob);
    if (request.bytes == 0) return;
    prefetch::allocation(db);
    db.prefetch_rows_by(kBuckets, kBucketOfReservation, request.blob);
  }

  void record_controllers(sql::Transaction& db) const {
    if (request.controllers.empty()) return;
    const size_t had = db.under(kControllers, request.blob).size();
    for (const protocol::Controller& controller : request.controllers) db.put(kControllers, {request.blob, controller});
    if (had + request.controllers.size() > kMaxControllers &&
        db.under(kControllers, request.blob).size() > kMaxControllers) {
      throw Error(Code::invalid_request, "A reservation can record at most 4,096 controllers.");
    }
  }

  protocol::Grant operator()(sql::Transaction& db) const {
    auto reservation = steps::client_reservation(db, request.blob, access_key);
    if (!reservation || reservation->ended_at) throw steps::reservation_ended();
    if (request.offset > reservation->bytes || request.offset % layout::kChunkBytes != 0) {
      throw Error(Code::invalid_argument, "The offset is not where a grant ended.");
    }
    // A grant that was lost stays reserved, and unused, until the reservation ends.
    if (request.offset > 0) reservation->bytes = request.offset;
    record_controllers(db);
    check_size(reservation->bytes, request.bytes);
    protocol::Grant grant{.blob = request.blob, .is_encrypted = reservation->is_encrypted};
    if (request.bytes > 0) {
      const BucketRow row = steps::bucket_row(db, steps::destination_of(db, *reservation).bucket);
      caches::require_fits(row, reservation->bytes);  // It asks for more only once it has need of those.
      check_quotas(db, row.bucket, *reservation, request.bytes, 0);
      grant.segments = grow(db, *reservation, row, request.bytes, choice);
    }
    ++reservation->renewals;
    db.put(kReservations, *reservation);
    return grant;
  }
};

struct FindReservation {
  std::string access_key;
  ReservationId id;

  void prefetch(sql::Transaction& db) const {
    db.prefetch_rows(kReservations, id);
    db.prefetch_rows_by(kBuckets, kBucketOfReservation, id);
  }

  std::optional<ReservedFor> operator()(sql::Transaction& db) const {
    const auto found = steps::client_reservation(db, id, access_key);
    if (!found) return std::nullopt;
    return ReservedFor{steps::destination_of(db, *found), found->is_encrypted, found->etag.has_value()};
  }
};

}  // namespace

std::optional<ReservationRow> steps::client_reservation(sql::Transaction& db, const ReservationId& id,
                                                        const std::string& access_key) {
  auto row = db.get(kReservations, id);
  return row && row->bucket && row->access_key == access_key ? std::move(row) : std::nullopt;
}

Destination steps::destination_of(sql::Transaction& db, const ReservationRow& reservation) {
  const auto bucket = db.get(kBuckets, *reservation.bucket);
  return {BucketName(bucket ? bucket->bucket.name : "", *reservation.bucket), reservation.key, reservation.upload_id,
          reservation.part_number};
}

Error steps::reservation_ended() {
  return {Code::reservation_ended, "The reservation was released, or went a whole lease unrenewed; reserve anew."};
}

std::set<layout::DeviceId> steps::devices_with_controllers(sql::Transaction& db, const ReservationId& reservation) {
  std::set<layout::DeviceId> devices;
  for (const ControllerRow& row : db.under(kControllers, reservation)) devices.insert(row.controller.device);
  return devices;
}

void steps::end_reservation(sql::Transaction& db, const ReservationId& reservation,
                            const std::set<layout::DeviceId>& in_doubt) {
  extents::Extents doubtful;
  extents::Extents unused;
  for (const layout::Extent& extent : extents::reserved_by(db, reservation)) {
    (in_doubt.contains(extent.device) ? doubtful : unused).push_back(extent);
  }
  extents::move(db, doubtful, extents::reserved(reservation), extents::quarantined(reservation));
  extents::move(db, unused, extents::reserved(reservation), extents::kFree);
  // Quarantined space keeps its controllers, which a fence must find gone.
  if (doubtful.empty()) db.erase_under(kControllers, reservation);
  db.update(kReservations, reservation, [&](ReservationRow& row) {
    quotas::discharge(db, row);
    row.ended_at = wall_time();
    row.is_quarantined = !doubtful.empty();
  });
}

Future<protocol::Grant> SpaceCatalog::reserve(Reserver reserver, protocol::ReserveRequest request,
                                              DeviceChoice choice) {
  return database_.write(Reserve{std::move(reserver), std::move(request), std::move(choice)});
}

Future<protocol::Grant> SpaceCatalog::reserve_batch(Reserver reserver, std::vector<uint64_t> runs,
                                                    DeviceChoice choice) {
  return database_.write(ReserveRuns{std::move(reserver), std::move(runs), std::move(choice)});
}

Future<std::optional<ReservedFor>> SpaceCatalog::find_reservation(std::string access_key, ReservationId id) {
  return database_.look_up(FindReservation{std::move(access_key), id});
}

Future<protocol::Grant> SpaceCatalog::extend(std::string access_key, protocol::ExtendRequest request,
                                             DeviceChoice choice) {
  return database_.write(Extend{std::move(access_key), std::move(request), std::move(choice)});
}

Future<> SpaceCatalog::release(std::string access_key, protocol::ReleaseRequest request) {
  return database_.write_ahead(
      [access_key = std::move(access_key), request = std::move(request)](sql::Transaction& db) {
        prefetch::reservation(db, request.blob);
        const auto reservation = steps::client_reservation(db, request.blob, access_key);
        if (!reservation || reservation->ended_at) return;
        steps::end_reservation(db, request.blob, {request.in_doubt.begin(), request.in_doubt.end()});
      });
}

Future<Survey> SpaceCatalog::survey() {
  return database_.read([](sql::Transaction& db) {
    const ClusterRow cluster = db.at(kCluster);
    // Repair has moved a snapshot, and the anchors still lead to its old blocks.
    const bool is_moving = std::ranges::any_of(db.every(kSnapshots), [&db](const SnapshotRow& snapshot) {
      return snapshot.anchored_generation != 0 &&
             snapshot.anchored_generation != db.at(kBlobs, snapshot.blob).blob.generation;
    });
    return Survey{is_moving ? 0 : cluster.kept_after.value_or(cluster.last_ticket), db.all(kLiveReservations)};
  });
}

Future<bool> SpaceCatalog::expire(Survey::Reservation reservation) {
  return database_.write_ahead([reservation](sql::Transaction& db) {
    const auto row = db.get(kReservations, reservation.id);
    if (!row || row->ended_at || row->renewals != reservation.renewals) return false;
    steps::end_reservation(db, reservation.id, steps::devices_with_controllers(db, reservation.id));
    return true;
  });
}

Future<bool> SpaceCatalog::forget_old_records() {
  return database_.write_ahead([](sql::Transaction& db) {
    const std::vector<ReservationRow> old = db.all(kEndedBefore, wall_time() - kResultsKept, kRecordsPerSweep);
    for (const ReservationRow& row : old) {
      db.learn(kReservations, row);
      db.erase(kReservations, row.id);
    }
    return std::max(old.size(), steps::trim_feed(db, kRecordsPerSweep)) >= kRecordsPerSweep;
  });
}

}  // namespace crowfly::gateway
