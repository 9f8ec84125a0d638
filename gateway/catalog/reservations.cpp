#include <algorithm>
#include <numeric>

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/columns.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/extents.h"
#include "gateway/catalog/quotas.h"
#include "gateway/catalog/steps.h"
#include "layout/placement.h"

namespace crowfly::gateway {
namespace {

using layout::DeviceId;
using layout::Extent;

constexpr std::chrono::hours kResultsKept{1};
constexpr uint64_t kChangesKept = 100'000;
constexpr int kRecordsPerSweep = 2'000;
constexpr uint64_t kMaxControllers = 4'096;

struct ClientReservation {
  Destination destination;  // Its bucket is empty if that has been deleted.
  uint64_t bytes = 0;
  uint64_t shards = 0;
  bool ended = false;
  std::optional<std::string> etag;
  VersionId version{};
  layout::Scheme scheme;
  bool is_encrypted = false;
  PoolId pool{};
};

std::optional<ClientReservation> find(sql::Connection& db, const ReservationId& id, const std::string& access_key) {
  auto row = db.query(
      "SELECT name, key, upload, part_number, r.bytes, shards, ended_at, etag, version, r.scheme, encrypted, pool, "
      "bucket "
      "FROM reservations r LEFT JOIN buckets b ON b.id = bucket WHERE r.id = ? AND access_key = ? AND bucket IS NOT "
      "NULL",
      id, access_key);
  if (!row.next()) return std::nullopt;
  return ClientReservation{Destination{BucketName(row.string(0), row.number<layout::BucketId>(12)), row.string(1),
                                       row.string(2), row.number<uint32_t>(3)},
                           row.number(4),
                           row.number(5),
                           !row.is_null(6),
                           row.is_null(7) ? std::nullopt : std::optional(row.string(7)),
                           row.number<VersionId>(8),
                           decode_scheme(row.view(9)),
                           row.number<bool>(10),
                           row.number<PoolId>(11)};
}

// As extents::find_free. Where the pool has redundancy, only upkeep gets the headroom, and no more than it needs.
std::vector<Extent> find_room(sql::Connection& db, DeviceId device, uint64_t least_blocks, uint64_t blocks,
                              bool is_upkeep) {
  const uint64_t beyond_headroom = db.number(
      "SELECT max(0, free_blocks - iif(scheme = x'', 0, blocks / ?)) FROM devices JOIN pools ON pools.id = pool WHERE "
      "devices.id = ?",
      kHeadroomsPerDevice, device);
  blocks = std::min(blocks, std::max(beyond_headroom, is_upkeep ? least_blocks : 0));
  return blocks == 0 ? std::vector<Extent>() : extents::find_free(db, device, std::min(least_blocks, blocks), blocks);
}

Error reservation_ended() {
  return {Code::reservation_ended, "The reservation was released, or went a whole lease unrenewed; reserve anew."};
}

void record_controller(sql::Connection& db, const ReservationId& id, const layout::Controller& controller) {
  db.run(
      "INSERT INTO controllers (reservation, device, path, host_nqn, id) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
      id, controller.device, controller.path, controller.host_nqn, controller.id);
}

// Takes segments for one reservation out of free space.
class Granter {
 public:
  Granter(sql::Connection& db, const ReservationId& id, const ClientReservation& reservation, DeviceChoice choice)
      : db_(db),
        id_(id),
        scheme_(reservation.scheme),
        is_encrypted_(reservation.is_encrypted),
        pool_(pool_of(steps::devices(db), reservation.pool)),
        choice_(std::move(choice)) {
    steps::require_allocation_allowed(db);
    if (pool_.widest(scheme_, choice_.avoided) == 0) {
      has_too_few_ = scheme_.parity > 0;
      if (has_too_few_) return;
      choice_.avoided.clear();
    }
    choice_.avoided = pool_.avoiding(scheme_, std::move(choice_.avoided), choice_.shunned);
  }

  // It may hold fewer bytes than were asked for.
  std::optional<layout::Segment> take(uint64_t offset, uint64_t bytes) {
    if (has_too_few_) throw too_few_devices(scheme_, pool_, choice_.avoided);
    layout::Placer placer(pool_, scheme_, choice_.avoided, bytes, choice_.rotation, is_encrypted_);
    for (; const auto device = placer.next_device(); ++choice_.rotation) {
      for (const Extent& extent :
           find_room(db_, *device, placer.blocks_each(), placer.blocks_each(), /*is_upkeep=*/false)) {
        placer.take_offer(extent);
      }
    }
    auto segment = placer.fit(offset).segment;
    if (!segment) return std::nullopt;
    for (const layout::Shard& shard : segment->shards) {
      extents::move(db_, shard.extent, extents::kFree, extents::reserved(id_));
    }
    return segment;
  }

 private:
  sql::Connection& db_;
  const ReservationId id_;
  const layout::Scheme scheme_;
  const bool is_encrypted_;
  const layout::Pool pool_;
  DeviceChoice choice_;
  bool has_too_few_ = false;
};

// Raises what a reservation counts for in its bucket's quotas to at least this.
void charge(sql::Connection& db, const ReservationId& id, layout::BucketId bucket, uint64_t bytes, uint64_t objects) {
  const uint64_t charged = db.number("SELECT charged_bytes FROM reservations WHERE id = ?", id);
  const quotas::Amount more = quotas::more(bytes - std::min(bytes, charged), objects);
  quotas::Guard(db, bucket).foresee(more);
  quotas::count_pending(db, bucket, more);
  db.run(
      "UPDATE reservations SET charged_bytes = charged_bytes + ?, charged_objects = charged_objects + ? WHERE id = ?",
      more.bytes, more.objects, id);
}

void check_size(uint64_t had, uint64_t more) {
  if (more <= layout::kMaxBlobBytes - had) return;
  throw Error(Code::entity_too_large, "One write is at most 1 TiB; use a multipart upload.");
}

// Renews a reservation, and adds segments for `bytes` to those that it has.
layout::Grant grow(sql::Connection& db, const ReservationId& id, ClientReservation reservation, uint64_t bytes,
                   const DeviceChoice& choice) {
  Granter granter(db, id, reservation, choice);
  layout::Grant grant{.blob = id, .is_encrypted = reservation.is_encrypted};
  for (const uint64_t end = reservation.bytes + layout::round_up(bytes, layout::kChunkBytes);
       reservation.bytes < end;) {
    auto segment = granter.take(reservation.bytes, end - reservation.bytes);
    if (segment) reservation.shards += segment->data_shards();
    if (!segment || reservation.shards > layout::kMaxBlobShards) throw pool_is_full(bytes);
    reservation.bytes = segment->end();
    grant.segments.push_back(std::move(*segment));
  }
  db.run("UPDATE reservations SET bytes = ?, shards = ?, renewals = renewals + 1 WHERE id = ?", reservation.bytes,
         reservation.shards, id);
  return grant;
}

// Under `auto`, a writer that knows no parity goes on working, and repair protects what it wrote.
layout::Scheme scheme_for_writer(sql::Connection& db, const Bucket& bucket, bool writes_parity) {
  if (writes_parity || bucket.scheme.parity == 0) return bucket.scheme;
  if (db.number("SELECT b.redundancy = '' AND c.redundancy = 'auto' FROM buckets b, cluster c WHERE b.id = ?",
                bucket.id)) {
    return {};
  }
  throw Error(Code::access_denied, "The bucket's redundancy is " + bucket.scheme.name() +
                                       ", and this client does not write parity. Upgrade it, or use plain S3.");
}

ReservationId open_reservation(sql::Connection& db, const Reserver& reserver, layout::BucketId bucket,
                               const Destination& destination, const layout::Scheme& scheme) {
  const ReservationId id = new_blob_id();
  db.run(
      "INSERT INTO reservations (id, access_key, bucket, key, upload, part_number, scheme, encrypted) "
      "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
      id, reserver.access_key, bucket, sql::Bytes{destination.key}, destination.upload_id, destination.part_number,
      sql::Bytes{encode_scheme(scheme)}, reserver.is_encrypted);
  return id;
}

// One that is live, or that has an ETag because it was committed.
ClientReservation find_for_commit(sql::Connection& db, const ReservationId& id, const std::string& access_key,
                                  bool is_batch) {
  auto reservation = find(db, id, access_key);
  if (!reservation) throw unknown_reservation();
  if (reservation->destination.key.empty() != is_batch) {
    throw Error(Code::invalid_request, "reserve goes with commit, and reserve-batch with commit-batch.");
  }
  if (reservation->ended && !reservation->etag) throw reservation_ended();
  return *std::move(reservation);
}

// Checks that a writer could have written these blobs as it was meant to, and ties them to the reservation.
void admit(sql::Connection& db, const ReservationId& id, const ClientReservation& reservation,
           std::span<Commit> commits) {
  const layout::Scheme& scheme = reservation.scheme;
  const auto recorded = steps::devices_with_controllers(db, id);
  std::vector<DeviceRecord> devices = steps::devices(db);
  for (DeviceRecord& device : devices) device.is_draining = false;  // It may have begun since the grant.
  const layout::Pool pool = pool_of(devices, reservation.pool);
  for (Commit& commit : commits) {
    auto& blob = std::get<NewBlob>(commit.content);
    for (const layout::Segment& segment : blob.segments) {
      if (segment.is_encrypted != reservation.is_encrypted) {
        throw Error(Code::invalid_layout, "A blob must be encrypted if its grant had a cipher, and only then.");
      }
      for (const layout::Shard& shard : segment.shards) {
        if (recorded.contains(shard.extent.device)) continue;
        throw Error(Code::invalid_layout, "The reservation has no controller recorded for device " +
                                              std::to_string(number(shard.extent.device)) + ".");
      }
      if (scheme.parity == 0 || pool.protects(segment, scheme)) continue;
      throw Error(Code::invalid_layout,
                  "A segment does not have the parity, or the spread over devices, that was granted.");
    }
    blob.scheme = scheme;
    blob.pool = reservation.pool;
    blob.reservations = {id};
  }
}

void end_as_committed(sql::Connection& db, const ReservationId& id, const std::string& etag, VersionId version) {
  steps::end_reservation(db, id, {});
  db.run("UPDATE reservations SET etag = ?, version = ? WHERE id = ?", etag, version, id);
}

// Each commit takes the next row, whose number is its version. So the first one's tells them all.
VersionId version_in_batch(VersionId first, size_t index) {
  return first == kNullVersion ? first : VersionId{static_cast<uint64_t>(first) + index};
}

bool is_unended(sql::Connection& db, const ReservationId& id) {
  return db.number("SELECT ended_at IS NULL FROM reservations WHERE id = ?", id) != 0;
}

void free_reserved(sql::Connection& db, const ReservationId& id, const std::vector<Extent>& unused) {
  steps::require_unended(db, id);
  for (const Extent& extent : unused) extents::move(db, extent, extents::reserved(id), extents::kFree);
}

}  // namespace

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

void steps::require_unended(sql::Connection& db, const ReservationId& arena) {
  if (is_unended(db, arena)) return;
  throw Error(Code::service_unavailable,
              "This gateway was silent for a lease, and the others fenced its writes; try again.");
}

void steps::check_room(sql::Connection& db, PoolId pool, uint64_t bytes) {
  // Below this, finding out that the pool is full costs less than adding up its free space.
  constexpr uint64_t kLeastBytesChecked = 32 << 20;
  if (bytes < kLeastBytesChecked) return;
  const uint64_t blocks = db.number("SELECT sum(free_blocks) FROM devices WHERE pool = ?", pool) +
                          db.number("SELECT sum(blocks) FROM extents WHERE state = 'reserved'");
  if (bytes / layout::kBlockBytes > blocks) throw pool_is_full(bytes);
}

Future<layout::Grant> Catalog::reserve(Reserver reserver, layout::ReserveRequest request, DeviceChoice choice) {
  return database_->write(
      [reserver = std::move(reserver), request = std::move(request), choice = std::move(choice)](sql::Connection& db) {
        const Destination destination{reserver.bucket, request.key, request.upload_id, request.part_number};
        steps::check_destination(db, destination, {}, {});
        const Bucket bucket = steps::find_bucket(db, reserver.bucket);
        const layout::Scheme scheme = scheme_for_writer(db, bucket, request.writes_parity);
        const ReservationId id = open_reservation(db, reserver, bucket.id, destination, scheme);
        check_size(0, request.bytes);
        charge(db, id, bucket.id, std::max(request.bytes, std::min(request.expected_bytes, layout::kMaxBlobBytes)),
               quotas::growth(db, bucket, destination, 0).objects);
        steps::check_room(db, bucket.pool, request.expected_bytes);
        return grow(db, id, {.scheme = scheme, .is_encrypted = reserver.is_encrypted, .pool = bucket.pool},
                    request.bytes, choice);
      });
}

Future<std::optional<ReservedFor>> Catalog::find_reservation(std::string access_key, ReservationId id) {
  return database_->look_up([access_key = std::move(access_key), id](sql::Connection& db) {
    const auto found = find(db, id, access_key);
    return found ? std::optional(ReservedFor{found->destination, found->is_encrypted, found->etag.has_value()})
                 : std::nullopt;
  });
}

Future<layout::Grant> Catalog::extend(std::string access_key, layout::ExtendRequest request, DeviceChoice choice) {
  return database_->write([access_key = std::move(access_key), request = std::move(request),
                           choice = std::move(choice)](sql::Connection& db) {
    auto reservation = find(db, request.blob, access_key);
    if (!reservation || reservation->ended) throw reservation_ended();
    if (request.offset > reservation->bytes || request.offset % layout::kChunkBytes != 0) {
      throw Error(Code::invalid_argument, "The offset is not where a grant ended.");
    }
    // A grant that was lost stays reserved, and unused, until the reservation ends.
    if (request.offset > 0) reservation->bytes = request.offset;
    for (const layout::Controller& controller : request.controllers) record_controller(db, request.blob, controller);
    if (db.number("SELECT count(*) FROM controllers WHERE reservation = ?", request.blob) > kMaxControllers) {
      throw Error(Code::invalid_request, "A reservation can record at most 4,096 controllers.");
    }
    check_size(reservation->bytes, request.bytes);
    if (request.bytes > 0) {
      charge(db, request.blob, steps::bucket_id(db, reservation->destination.bucket),
             reservation->bytes + request.bytes, 0);
    }
    return grow(db, request.blob, *reservation, request.bytes, choice);
  });
}

Future<Stored> Catalog::commit_reservation(std::string access_key, Commit commit) {
  return database_->write_routine(
      [access_key = std::move(access_key), commit = std::move(commit)](sql::Connection& db) mutable {
        const ReservationId id = std::get<NewBlob>(commit.content).id;
        const ClientReservation reservation = find_for_commit(db, id, access_key, /*is_batch=*/false);
        if (reservation.etag) return Stored{Summary{.etag = *reservation.etag}, reservation.version};
        const quotas::Guard quota(db, steps::bucket_id(db, reservation.destination.bucket));
        admit(db, id, reservation, {&commit, 1});
        commit.destination = reservation.destination;
        Stored stored = steps::commit(db, commit);
        end_as_committed(db, id, stored.summary.etag, stored.version);
        quota.check();
        return stored;
      });
}

Future<layout::Grant> Catalog::reserve_batch(Reserver reserver, std::vector<uint64_t> runs, DeviceChoice choice) {
  return database_->write(
      [reserver = std::move(reserver), runs = std::move(runs), choice = std::move(choice)](sql::Connection& db) {
        const Bucket found = steps::find_bucket(db, reserver.bucket);
        layout::Grant grant{.blob = open_reservation(db, reserver, found.id, {}, found.scheme),
                            .is_each_encrypted = reserver.is_encrypted};
        charge(db, grant.blob, found.id, std::reduce(runs.begin(), runs.end()), 0);
        // Each object of a run has its own key, and its tags in its layout.
        Granter granter(db, grant.blob, {.scheme = found.scheme, .pool = found.pool}, choice);
        for (const uint64_t bytes : runs) {
          auto segment = granter.take(grant.segments.empty() ? 0 : grant.segments.back().end(), bytes);
          if (!segment || segment->bytes < bytes) {
            throw Error(Code::insufficient_storage,
                        "The pool has no run of " + std::to_string(bytes) + " free bytes for a batch.");
          }
          grant.segments.push_back(std::move(*segment));
        }
        return grant;
      });
}

Future<std::vector<VersionId>> Catalog::commit_batch(std::string access_key, ReservationId id,
                                                     std::vector<Commit> commits) {
  return database_->write_routine(
      [access_key = std::move(access_key), id, commits = std::move(commits)](sql::Connection& db) mutable {
        const ClientReservation reservation = find_for_commit(db, id, access_key, /*is_batch=*/true);
        std::vector<VersionId> versions(commits.size());
        if (reservation.etag) {
          for (size_t i = 0; i < versions.size(); ++i) versions[i] = version_in_batch(reservation.version, i);
          return versions;
        }
        const quotas::Guard quota(db, steps::bucket_id(db, reservation.destination.bucket));
        admit(db, id, reservation, commits);
        db.rehearse([&] {
          for (const Commit& commit : commits)
            steps::find_current(db, reservation.destination.bucket.id, commit.destination.key);
        });
        for (size_t i = 0; i < commits.size(); ++i) {
          commits[i].destination.bucket = reservation.destination.bucket;
          versions[i] = steps::commit(db, commits[i]).version;
          if (versions[i] != version_in_batch(versions[0], i)) {
            throw Error(Code::internal_error, "The versions of a batch do not follow one another.");
          }
        }
        end_as_committed(db, id, commits.at(0).summary.etag, versions[0]);
        quota.check();
        return versions;
      });
}

Future<> Catalog::release(std::string access_key, layout::ReleaseRequest request) {
  return database_->write([access_key = std::move(access_key), request = std::move(request)](sql::Connection& db) {
    const auto reservation = find(db, request.blob, access_key);
    if (!reservation || reservation->ended) return;
    steps::end_reservation(db, request.blob, {request.in_doubt.begin(), request.in_doubt.end()});
  });
}

Future<ReservationId> Catalog::open_arena(std::optional<layout::Controller> controller) {
  return database_->write([gateway = gateway_, controller = std::move(controller)](sql::Connection& db) {
    const ReservationId id = new_blob_id();
    db.run("INSERT INTO reservations (id) VALUES (?)", id);
    if (db.is_postgres()) db.run("INSERT INTO arenas (id, gateway) VALUES (?, ?)", id, gateway);
    if (controller) record_controller(db, id, *controller);
    return id;
  });
}

Future<std::vector<Extent>> Catalog::refill_arena(ReservationId arena, DeviceId device, std::vector<Extent> unused,
                                                  uint64_t least_blocks, uint64_t blocks, bool is_upkeep) {
  return database_->write([=, unused = std::move(unused)](sql::Connection& db) {
    steps::require_allocation_allowed(db);
    free_reserved(db, arena, unused);
    auto found = find_room(db, device, least_blocks, blocks, is_upkeep);
    for (const Extent& extent : found) extents::move(db, extent, extents::kFree, extents::reserved(arena));
    return found;
  });
}

Future<> Catalog::free_from_arena(ReservationId arena, std::vector<Extent> unused) {
  return database_->write(
      [arena, unused = std::move(unused)](sql::Connection& db) { free_reserved(db, arena, unused); });
}

Future<bool> Catalog::close_arena(ReservationId arena, bool in_doubt) {
  return database_->write([arena, in_doubt](sql::Connection& db) {
    if (!is_unended(db, arena)) return false;
    if (db.is_postgres()) db.run("DELETE FROM arenas WHERE id = ?", arena);
    steps::end_reservation(db, arena, in_doubt ? steps::devices_with_controllers(db, arena) : std::set<DeviceId>());
    return true;
  });
}

Future<Survey> Catalog::survey() {
  return database_->read([](sql::Connection& db) {
    Survey survey{db.number("SELECT coalesce(kept_after, last_ticket) FROM cluster")};
    auto row = db.query(
        "SELECT id, renewals FROM reservations WHERE quarantined = 0 AND ended_at IS NULL AND bucket IS NOT NULL");
    while (row.next()) survey.reservations.push_back({row.id<ReservationId>(0), row.number(1)});
    return survey;
  });
}

Future<bool> Catalog::expire(Survey::Reservation reservation) {
  return database_->write([reservation](sql::Connection& db) {
    const bool unrenewed = db.number("SELECT 1 FROM reservations WHERE id = ? AND renewals = ? AND ended_at IS NULL",
                                     reservation.id, reservation.renewals) != 0;
    if (unrenewed) steps::end_reservation(db, reservation.id, steps::devices_with_controllers(db, reservation.id));
    return unrenewed;
  });
}

Future<bool> Catalog::forget_old_records() {
  return database_->write([](sql::Connection& db) {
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
