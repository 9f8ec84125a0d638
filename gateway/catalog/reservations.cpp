// Clients' reservations, from their first grant until they are forgotten.

#include <algorithm>
#include <numeric>

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/client_reservation.h"
#include "gateway/catalog/columns.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/extents.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

using layout::DeviceId;
using layout::Extent;

constexpr std::chrono::hours kResultsKept{1};
constexpr uint64_t kChangesKept = 100'000;
constexpr int kRecordsPerSweep = 2'000;
constexpr uint64_t kMaxControllers = 4'096;
constexpr uint64_t kModestStepBytes = 4 << 20;
constexpr uint64_t kQuotasReservable = 3;

uint64_t count_controllers(sql::Connection& db, const ReservationId& id) {
  return db.number("SELECT count(*) FROM controllers WHERE reservation = ?", id);
}

void record_controllers(sql::Connection& db, const ReservationId& id, const std::vector<protocol::Controller>& more) {
  if (more.empty()) return;
  const uint64_t at_most = count_controllers(db, id) + more.size();
  for (const protocol::Controller& controller : more) steps::record_controller(db, id, controller);
  if (at_most > kMaxControllers && count_controllers(db, id) > kMaxControllers) {
    throw Error(Code::invalid_request, "A reservation can record at most 4,096 controllers.");
  }
}

// As with an upload through the gateway, only the commit counts in quotas; this refuses early what that would refuse.
// Writers that reserve far ahead of their bytes share one quota's worth, which leaves the rest for those that do not.
void check_quotas(sql::Connection& db, const ClientReservation& reservation, uint64_t bytes, uint64_t expected_bytes) {
  const Bucket bucket = steps::find_bucket(db, reservation.destination.bucket);
  const quotas::Guard quota(db, bucket.id);
  if (!quota.is_limited()) return;
  if (!reservation.destination.key.empty()) {
    quota.foresee(
        quotas::growth(db, bucket, reservation.destination, std::max(reservation.bytes + bytes, expected_bytes)));
  }
  const bool is_far_ahead = bytes > std::max(expected_bytes, reservation.bytes / 4 + kModestStepBytes);
  quota.check_reserving(bytes, is_far_ahead ? 1 : kQuotasReservable);
}

void check_size(uint64_t had, uint64_t more) {
  if (more <= layout::kMaxBlobBytes - had) return;
  throw Error(Code::entity_too_large, "One write is at most 1 TiB; use a multipart upload.");
}

// Adds segments for `bytes` to those that a reservation has.
protocol::Grant grow(sql::Connection& db, const ReservationId& id, ClientReservation& reservation, uint64_t bytes,
                     const DeviceChoice& choice) {
  Granter granter(db, id, reservation.terms, choice);
  protocol::Grant grant{.blob = id, .is_encrypted = reservation.terms.is_encrypted};
  for (const uint64_t end = reservation.bytes + layout::round_up(bytes, layout::kChunkBytes);
       reservation.bytes < end;) {
    auto segment = granter.take(reservation.bytes, end - reservation.bytes);
    if (segment) reservation.shards += segment->data_shards();
    if (!segment || reservation.shards > layout::kMaxBlobShards) throw pool_is_full(bytes);
    reservation.bytes = segment->end();
    grant.segments.push_back(std::move(*segment));
  }
  return grant;
}

void require_parity(const Bucket& bucket, bool writes_parity) {
  if (writes_parity || bucket.scheme.parity == 0) return;
  throw Error(Code::access_denied, "The bucket's redundancy is " + bucket.scheme.name() +
                                       ", and this client does not write parity. Upgrade it, or use plain S3.");
}

ClientReservation new_reservation(const Reserver& reserver, Destination destination, const Bucket& bucket) {
  destination.bucket.id = bucket.id;
  return {std::move(destination), Granter::Terms{bucket.scheme, reserver.is_encrypted, bucket.pool}};
}

void record(sql::Connection& db, const ReservationId& id, const std::string& access_key,
            const ClientReservation& reservation) {
  const Destination& destination = reservation.destination;
  db.gather(
      "INSERT INTO reservations (id, access_key, bucket, key, upload, part_number, scheme, encrypted, bytes, shards) "
      "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      id, access_key, destination.bucket.id, sql::Bytes{destination.key}, destination.upload_id,
      destination.part_number, sql::Bytes{encode_scheme(reservation.terms.scheme)}, reservation.terms.is_encrypted,
      reservation.bytes, reservation.shards);
}

auto rehearsal_for_reserving(Destination destination) {
  return [destination = std::move(destination)](sql::Connection& db) {
    steps::rehearse_writing(db, destination);
    Granter::rehearse(db);
  };
}

}  // namespace

std::optional<ClientReservation> find_client_reservation(sql::Connection& db, const ReservationId& id,
                                                         const std::string& access_key) {
  auto row = db.query(
      "SELECT name, bucket, key, upload, part_number, r.scheme, encrypted, pool, r.bytes, shards, charged_bytes, "
      "charged_objects, ended_at, etag, version FROM reservations r LEFT JOIN buckets b ON b.id = bucket "
      "WHERE access_key = ? AND bucket IS NOT NULL AND r.id = ?",
      access_key, id);
  if (!row.next()) return std::nullopt;
  return ClientReservation{Destination{BucketName(row.string(0), row.number<layout::BucketId>(1)), row.string(2),
                                       row.string(3), row.number<uint32_t>(4)},
                           Granter::Terms{decode_scheme(row.view(5)), row.number<bool>(6), row.number<PoolId>(7)},
                           row.number(8),
                           row.number(9),
                           quotas::more(row.number(10), row.number(11)),
                           !row.is_null(12),
                           row.is_null(13) ? std::nullopt : std::optional(row.string(13)),
                           row.number<VersionId>(14)};
}

Error reservation_ended() {
  return {Code::reservation_ended, "The reservation was released, or went a whole lease unrenewed; reserve anew."};
}

void steps::record_controller(sql::Connection& db, const ReservationId& reservation,
                              const protocol::Controller& controller) {
  db.gather(
      "INSERT INTO controllers (reservation, device, path, host_nqn, id, head) VALUES (?, ?, ?, ?, ?, ?) "
      "ON CONFLICT DO NOTHING",
      reservation, controller.device, controller.path, controller.host_nqn, controller.id, controller.head);
}

std::set<DeviceId> steps::devices_with_controllers(sql::Connection& db, const ReservationId& reservation) {
  std::set<DeviceId> devices;
  for (auto row = db.query("SELECT device FROM controllers WHERE reservation = ?", reservation); row.next();) {
    devices.insert(row.number<DeviceId>(0));
  }
  return devices;
}

void steps::end_reservation(sql::Connection& db, const ReservationId& reservation, const std::set<DeviceId>& in_doubt) {
  quotas::discharge(db, reservation);
  bool quarantined = false;
  for (const Extent& extent : extents::reserved_by(db, reservation)) {
    const bool doubtful = in_doubt.contains(extent.device);
    extents::move(db, extent, extents::reserved(reservation),
                  doubtful ? extents::quarantined(reservation) : extents::kFree);
    quarantined |= doubtful;
  }
  // Quarantined space keeps its controllers, which a fence must find gone.
  if (!quarantined) db.run("DELETE FROM controllers WHERE reservation = ?", reservation);
  db.run("UPDATE reservations SET ended_at = ?, quarantined = ? WHERE id = ?", wall_time(), quarantined, reservation);
}

Future<protocol::Grant> SpaceCatalog::reserve(Reserver reserver, protocol::ReserveRequest request,
                                              DeviceChoice choice) {
  Destination destination{reserver.bucket, request.key, request.upload_id, request.part_number};
  auto rehearsal = rehearsal_for_reserving(destination);
  return database_.write_routine(
      std::move(rehearsal), [reserver = std::move(reserver), destination = std::move(destination),
                             request = std::move(request), choice = std::move(choice)](sql::Connection& db) {
        steps::check_destination(db, destination, {}, {});
        const Bucket bucket = steps::find_bucket(db, reserver.bucket);
        require_parity(bucket, request.writes_parity);
        auto reservation = new_reservation(reserver, destination, bucket);
        check_size(0, request.bytes);
        check_quotas(db, reservation, request.bytes, std::min(request.expected_bytes, layout::kMaxBlobBytes));
        check_room(db, bucket.pool, request.expected_bytes);
        protocol::Grant grant = grow(db, new_blob_id(), reservation, request.bytes, choice);
        record(db, grant.blob, reserver.access_key, reservation);
        return grant;
      });
}

Future<protocol::Grant> SpaceCatalog::reserve_batch(Reserver reserver, std::vector<uint64_t> runs,
                                                    DeviceChoice choice) {
  auto rehearsal = rehearsal_for_reserving(Destination{reserver.bucket});
  return database_.write_routine(std::move(rehearsal), [reserver = std::move(reserver), runs = std::move(runs),
                                                        choice = std::move(choice)](sql::Connection& db) {
    const Bucket bucket = steps::find_bucket(db, reserver.bucket);
    auto reservation = new_reservation(reserver, Destination{reserver.bucket}, bucket);
    protocol::Grant grant{.blob = new_blob_id(), .is_each_encrypted = reserver.is_encrypted};
    const uint64_t all_bytes = std::reduce(runs.begin(), runs.end());
    check_quotas(db, reservation, all_bytes, all_bytes);
    // Each object of a run has its own key, and its tags in its layout.
    Granter granter(db, grant.blob, {.scheme = bucket.scheme, .pool = bucket.pool}, choice);
    for (const uint64_t bytes : runs) {
      auto segment = granter.take(grant.segments.empty() ? 0 : grant.segments.back().end(), bytes);
      if (!segment || segment->bytes < bytes) {
        throw Error(Code::insufficient_storage,
                    "The pool has no run of " + std::to_string(bytes) + " free bytes for a batch.");
      }
      grant.segments.push_back(std::move(*segment));
    }
    record(db, grant.blob, reserver.access_key, reservation);
    return grant;
  });
}

Future<std::optional<ReservedFor>> SpaceCatalog::find_reservation(std::string access_key, ReservationId id) {
  const auto find = [access_key = std::move(access_key), id](sql::Connection& db) {
    const auto found = find_client_reservation(db, id, access_key);
    return found ? std::optional(ReservedFor{found->destination, found->terms.is_encrypted, found->etag.has_value()})
                 : std::nullopt;
  };
  return database_.look_up(find, find);
}

Future<protocol::Grant> SpaceCatalog::extend(std::string access_key, protocol::ExtendRequest request,
                                             DeviceChoice choice) {
  auto rehearsal = [access_key, id = request.blob](sql::Connection& db) {
    find_client_reservation(db, id, access_key);
    count_controllers(db, id);
    Granter::rehearse(db);
  };
  return database_.write_routine(
      std::move(rehearsal), [access_key = std::move(access_key), request = std::move(request),
                             choice = std::move(choice)](sql::Connection& db) {
        auto reservation = find_client_reservation(db, request.blob, access_key);
        if (!reservation || reservation->ended) throw reservation_ended();
        if (request.offset > reservation->bytes || request.offset % layout::kChunkBytes != 0) {
          throw Error(Code::invalid_argument, "The offset is not where a grant ended.");
        }
        // A grant that was lost stays reserved, and unused, until the reservation ends.
        if (request.offset > 0) reservation->bytes = request.offset;
        record_controllers(db, request.blob, request.controllers);
        check_size(reservation->bytes, request.bytes);
        if (request.bytes > 0) check_quotas(db, *reservation, request.bytes, 0);
        protocol::Grant grant = grow(db, request.blob, *reservation, request.bytes, choice);
        db.run("UPDATE reservations SET bytes = ?, shards = ?, renewals = renewals + 1 WHERE id = ?",
               reservation->bytes, reservation->shards, request.blob);
        return grant;
      });
}

Future<> SpaceCatalog::release(std::string access_key, protocol::ReleaseRequest request) {
  return database_.write([access_key = std::move(access_key), request = std::move(request)](sql::Connection& db) {
    const auto reservation = find_client_reservation(db, request.blob, access_key);
    if (!reservation || reservation->ended) return;
    steps::end_reservation(db, request.blob, {request.in_doubt.begin(), request.in_doubt.end()});
  });
}

Future<Survey> SpaceCatalog::survey() {
  return database_.read([](sql::Connection& db) {
    Survey survey{db.number("SELECT coalesce(kept_after, last_ticket) FROM cluster")};
    auto row = db.query(
        "SELECT id, renewals FROM reservations WHERE quarantined = 0 AND ended_at IS NULL AND bucket IS NOT NULL");
    while (row.next()) survey.reservations.push_back({row.id<ReservationId>(0), row.number(1)});
    return survey;
  });
}

Future<bool> SpaceCatalog::expire(Survey::Reservation reservation) {
  return database_.write([reservation](sql::Connection& db) {
    const bool unrenewed = db.number("SELECT 1 FROM reservations WHERE id = ? AND renewals = ? AND ended_at IS NULL",
                                     reservation.id, reservation.renewals) != 0;
    if (unrenewed) steps::end_reservation(db, reservation.id, steps::devices_with_controllers(db, reservation.id));
    return unrenewed;
  });
}

Future<bool> SpaceCatalog::forget_old_records() {
  return database_.write([](sql::Connection& db) {
    const int results = db.change(
        "DELETE FROM reservations WHERE id IN "
        "(SELECT id FROM reservations WHERE quarantined = 0 AND ended_at < ? LIMIT ?)",
        wall_time() - kResultsKept, kRecordsPerSweep);
    db.run("UPDATE cluster SET feed_floor = min(feed - ?1, feed_floor + ?2) WHERE feed - ?1 > feed_floor", kChangesKept,
           kRecordsPerSweep);
    const int changes = db.change("DELETE FROM feed WHERE number <= (SELECT feed_floor FROM cluster)");
    return std::max(results, changes) == kRecordsPerSweep;
  });
}

}  // namespace crowfly::gateway
