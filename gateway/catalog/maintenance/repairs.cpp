// Finding the blobs that need repair, and recording how it went.

#include <algorithm>

#include "gateway/catalog/caches/eviction.h"
#include "gateway/catalog/maintenance/maintenance_catalog.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

using layout::BlobId;
using layout::Scheme;

constexpr size_t kRowsPerBatch = 256;
// A restart does the last batch again, so one has few large blobs. The length of a placement tells of its size.
constexpr size_t kPlacementBytesPerScrubBatch = 16 << 10;

using KeyAndRow = std::pair<sql::Blob, layout::RowId>;

const sql::Select<std::pair<BlobId, Scheme>(layout::RowId)> kSchemesOfRow{
    {kPieces, kBlobs}, "SELECT blob, scheme FROM pieces JOIN blobs ON id = blob WHERE row = $1"};
const sql::Select<std::tuple<uint64_t, uint64_t, uint64_t>(RepairState)> kRepairCounts{
    {kRepairs, kBuckets},
    "SELECT (SELECT count(*) FROM repairs WHERE state < $1), (SELECT count(*) FROM repairs WHERE state = $1), "
    "(SELECT count(*) FROM buckets WHERE raised = 1)"};
const sql::Select<bool(RepairState, RepairState)> kHasRepairsBetween{
    {kRepairs}, "SELECT 1 FROM repairs WHERE state BETWEEN $1 AND $2 LIMIT 1"};
const sql::Select<BucketRow(layout::BucketId)> kNextRaisedBucket{
    {kBuckets}, kBuckets.select() + " WHERE raised = 1 ORDER BY id <= $1, id LIMIT 1"};
const sql::Select<ExtentRow(layout::DeviceId, uint64_t, size_t)> kExtentsOnward{
    {kExtents}, kExtents.select() + " WHERE device = $1 AND first_block >= $2 ORDER BY first_block LIMIT $3"};
const sql::Select<RepairJob(RepairState, size_t)> kRepairsInState{
    {kRepairs}, "SELECT blob, scheme, suspect FROM repairs WHERE state = $1 LIMIT $2"};
const sql::Select<RepairJob(sql::Bytes, size_t)> kRepairsAfter{
    {kRepairs}, "SELECT blob, scheme, suspect FROM repairs WHERE blob > $1 ORDER BY blob LIMIT $2"};
const sql::Select<std::pair<BlobId, size_t>(sql::Bytes, size_t)> kBlobIdsAfter{
    {kBlobs}, "SELECT id, length(placement) FROM blobs WHERE id > $1 ORDER BY id LIMIT $2"};
const sql::Select<Scheme()> kSchemesOfBuckets{{kBuckets}, "SELECT DISTINCT scheme FROM buckets"};
const sql::Scan<KeyAndRow(layout::BucketId, sql::Bytes)> kCurrentRowsAfter{
    {kObjects}, "SELECT key, row FROM objects WHERE bucket = $1 AND key > $2 ORDER BY key"};
const sql::Scan<KeyAndRow(layout::BucketId, sql::Bytes, uint64_t)> kOlderRowsOfKey{
    {kHistory}, "SELECT key, row FROM history WHERE bucket = $1 AND key = $2 AND row < $3 ORDER BY row DESC"};
const sql::Scan<KeyAndRow(layout::BucketId, sql::Bytes)> kOldRowsAfter{
    {kHistory}, "SELECT key, row FROM history WHERE bucket = $1 AND key > $2 ORDER BY key, row DESC"};
// With IS TRUE, PostgreSQL hashes the lost rows, and does not walk them for each object.
const sql::Select<std::tuple<std::string, sql::Blob, bool, VersionId, std::string>(RepairState, size_t)> kLostObjects{
    {kRepairs, kPieces, kObjects, kHistory, kUploads, kParts, kBuckets},
    "WITH lost AS MATERIALIZED (SELECT row FROM repairs JOIN pieces USING (blob) WHERE state = $1) "
    "SELECT name, key, versioning != 0 AND upload IS NULL, version, upload FROM ("
    " SELECT bucket, key, 0 AS version, id AS upload FROM uploads JOIN parts ON upload = id"
    " WHERE (row IN (SELECT row FROM lost)) IS TRUE UNION"
    " SELECT bucket, key, version, NULL FROM objects WHERE (row IN (SELECT row FROM lost)) IS TRUE UNION"
    " SELECT bucket, key, version, NULL FROM history WHERE (row IN (SELECT row FROM lost)) IS TRUE"
    ") AS found JOIN buckets ON id = bucket ORDER BY name, key LIMIT $2"};

// Joins it with what is already asked of that blob. With no state, only a job that asks for more counts as untried.
void queue(sql::Transaction& db, RepairJob job, std::optional<RepairState> state = {}) {
  if (const auto row = db.get(kRepairs, job.blob)) {
    const RepairJob& before = row->job;
    job = {job.blob, before.scheme.raised_to(job.scheme), job.verify || before.verify};
    if (!state && job.scheme == before.scheme && job.verify == before.verify) return;
  }
  db.put(kRepairs, {job, state.value_or(RepairState::untried)});
}

void go_on_if_full(RepairBatch& batch, size_t full) {
  if (batch.jobs.size() == full) batch.next = RepairCursor{.text = std::string(batch.jobs.back().blob.raw())};
}

}  // namespace

std::vector<BlobId> steps::weak_blobs(sql::Transaction& db, layout::RowId row, const Scheme& scheme) {
  std::vector<BlobId> weak;
  if (scheme.parity == 0) return weak;
  for (const auto& [blob, its_scheme] : db.rows(kSchemesOfRow, row)) {
    if (!its_scheme.survives_as_much_as(scheme)) weak.push_back(blob);
  }
  return weak;
}

void steps::queue_raise(sql::Transaction& db, const BlobId& blob, const Scheme& scheme) { queue(db, {blob, scheme}); }

void steps::queue_weak_blobs(sql::Transaction& db, layout::RowId row, const Scheme& scheme) {
  for (const BlobId& blob : weak_blobs(db, row, scheme)) queue(db, {blob, scheme});
}

RepairStatus steps::count_repairs(sql::Transaction& db) {
  const auto [waiting, unreadable, raised] = db.value(kRepairCounts, RepairState::unreadable);
  const ClusterRow cluster = db.at(kCluster);
  return {.waiting_blobs = waiting,
          .unreadable_blobs = unreadable,
          .buckets_being_raised = raised,
          .scrub_began = cluster.scrub_began_at,
          .scrubbing = cluster.scrubbed_to.has_value()};
}

Future<RepairSurvey> MaintenanceCatalog::survey_repairs(layout::BucketId raised_after) {
  return database_.read([raised_after](sql::Transaction& db) {
    RepairSurvey survey{steps::cluster(db)};
    survey.has_untried = db.value(kHasRepairsBetween, RepairState::untried, RepairState::untried);
    survey.has_tried = db.value(kHasRepairsBetween, RepairState::put_off, RepairState::unreadable);
    if (const auto raised = db.first(kNextRaisedBucket, raised_after)) survey.raised_bucket = raised->bucket;
    const ClusterRow cluster = db.at(kCluster);
    survey.scrub_began_at = cluster.scrub_began_at;
    survey.scrubbed_to = cluster.scrubbed_to;
    return survey;
  });
}

Future<uint32_t> MaintenanceCatalog::least_parity() {
  return database_.read([](sql::Transaction& db) {
    uint32_t least = layout::kMaxParityShards;
    for (const Scheme& scheme : db.rows(kSchemesOfBuckets)) least = std::min(least, scheme.parity);
    return least;
  });
}

Future<RepairBatch> MaintenanceCatalog::blobs_on_device(layout::DeviceId device, RepairCursor from) {
  return database_.read([device, from = std::move(from)](sql::Transaction& db) {
    RepairBatch batch;
    std::set<std::string> seen;
    size_t rows = 0;
    for (const auto& [extent, state, owner] : db.rows(kExtentsOnward, device, from.number, kRowsPerBatch + 1)) {
      if (rows++ == kRowsPerBatch) {
        batch.next = RepairCursor{extent.first_block};
      } else if (state == "live" && seen.insert(owner).second) {
        batch.jobs.push_back({BlobId::from_raw(owner)});
      }
    }
    return batch;
  });
}

Future<RepairBatch> MaintenanceCatalog::queued_repairs(bool untried, RepairCursor from) {
  return database_.read([untried, from = std::move(from)](sql::Transaction& db) {
    RepairBatch batch{untried ? db.all(kRepairsInState, RepairState::untried, kRowsPerBatch)
                              : db.all(kRepairsAfter, from.text, kRowsPerBatch)};
    go_on_if_full(batch, kRowsPerBatch);
    return batch;
  });
}

// Current versions, and then old ones. What becomes current meanwhile is queued as it does.
Future<RepairBatch> MaintenanceCatalog::weak_blobs(Bucket bucket, RepairCursor from) {
  return database_.read([bucket = std::move(bucket), from = std::move(from)](sql::Transaction& db) {
    RepairBatch batch;
    std::set<BlobId> seen;
    size_t rows = 0;
    RepairCursor reached = from;
    const auto take = [&](sql::Cursor<KeyAndRow> versions) {
      for (; rows < kRowsPerBatch && batch.jobs.size() < kRowsPerBatch; ++rows) {
        const auto version = versions.next();
        if (!version) return true;
        reached = {number(version->second), version->first, from.in_history};
        for (const BlobId& blob : steps::weak_blobs(db, version->second, bucket.scheme)) {
          if (seen.insert(blob).second) batch.jobs.push_back({blob, bucket.scheme});
        }
      }
      batch.next = reached;
      return false;
    };
    if (!from.in_history) {
      if (take(db.rows(kCurrentRowsAfter, bucket.id, from.text))) batch.next = RepairCursor{.in_history = true};
    } else if (take(db.rows(kOlderRowsOfKey, bucket.id, from.text, from.number))) {
      take(db.rows(kOldRowsAfter, bucket.id, from.text));
    }
    return batch;
  });
}

Future<> MaintenanceCatalog::end_raise(Bucket bucket) {
  return database_.write([bucket = std::move(bucket)](sql::Transaction& db) {
    db.update(kBuckets, bucket.id, [&](BucketRow& row) { row.is_raised &= row.bucket.scheme != bucket.scheme; });
  });
}

Future<RepairBatch> MaintenanceCatalog::blobs_to_scrub(RepairCursor from) {
  return database_.read([from = std::move(from)](sql::Transaction& db) {
    RepairBatch batch;
    size_t weight = 0;
    for (const auto& [blob, placement_bytes] : db.rows(kBlobIdsAfter, from.text, kRowsPerBatch)) {
      batch.jobs.push_back({.blob = blob, .verify = true});
      weight += placement_bytes;
      if (weight >= kPlacementBytesPerScrubBatch) break;
    }
    go_on_if_full(batch, weight >= kPlacementBytesPerScrubBatch ? batch.jobs.size() : kRowsPerBatch);
    return batch;
  });
}

Future<> MaintenanceCatalog::begin_scrub() {
  return database_.write([](sql::Transaction& db) {
    db.update(kCluster, [](ClusterRow& cluster) {
      if (cluster.scrubbed_to) return;
      cluster.scrub_began_at = wall_time();
      cluster.scrubbed_to.emplace();
    });
  });
}

Future<> MaintenanceCatalog::record_scrub(std::optional<RepairCursor> next) {
  return database_.write([next = std::move(next)](sql::Transaction& db) {
    db.update(kCluster,
              [&](ClusterRow& cluster) { cluster.scrubbed_to = next ? std::optional(next->text) : std::nullopt; });
  });
}

Future<> MaintenanceCatalog::suspect(std::vector<layout::BlobVersion> blobs) {
  return database_.write_ahead([blobs = std::move(blobs)](sql::Transaction& db) {
    for (const layout::BlobVersion& blob : blobs) {
      if (steps::is_live(db, blob)) queue(db, {.blob = blob.id, .verify = true});
    }
  });
}

Future<> MaintenanceCatalog::end_repair(RepairJob job, Scheme asked, std::optional<RepairState> state) {
  return database_.write([job, asked, state](sql::Transaction& db) {
    db.prefetch_rows(kRepairs, job.blob);
    if (!db.get(kBlobs, job.blob)) return;
    if (state) return queue(db, {job.blob, asked, job.verify}, state);
    db.update(kBlobs, job.blob, [&](BlobRow& row) { row.scheme = job.scheme; });
    const auto waiting = db.get(kRepairs, job.blob);
    if (!waiting || (waiting->job.verify && !job.verify)) return;
    if (job.scheme.raised_to(asked).survives_as_much_as(waiting->job.scheme)) db.erase(kRepairs, job.blob);
  });
}

Future<bool> MaintenanceCatalog::record_loss(RepairJob job, Scheme asked) {
  return database_.write([job, asked](sql::Transaction& db) {
    for (const layout::RowId row : steps::rows_naming(db, job.blob)) caches::evict_row(db, row);
    if (!db.get(kBlobs, job.blob)) return false;
    queue(db, {job.blob, asked, job.verify}, RepairState::unreadable);
    return true;
  });
}

Future<LostObjects> MaintenanceCatalog::lost_objects() {
  return database_.read([](sql::Transaction& db) {
    LostObjects lost;
    if (!db.value(kHasRepairsBetween, RepairState::unreadable, RepairState::unreadable)) return lost;
    for (const auto& [bucket, key, has_version, version, upload] :
         db.rows(kLostObjects, RepairState::unreadable, protocol::kMaxLostObjects + 1)) {
      lost.objects.push_back({bucket, key, has_version ? to_text(version) : "", upload});
    }
    lost.truncated = lost.objects.size() > protocol::kMaxLostObjects;
    if (lost.truncated) lost.objects.pop_back();
    return lost;
  });
}

}  // namespace crowfly::gateway
