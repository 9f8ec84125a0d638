// Finding the blobs that need repair, and recording how it went.

#include <algorithm>

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/columns.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

using layout::BlobId;
using layout::Scheme;

constexpr size_t kRowsPerBatch = 256;
constexpr size_t kBlobsPerScrubBatch = 32;  // A restart does the last batch again.

std::optional<RepairJob> queued(sql::Connection& db, const BlobId& blob) {
  auto row = db.query("SELECT scheme, suspect FROM repairs WHERE blob = ?", blob);
  return row.next() ? std::optional(RepairJob{blob, decode_scheme(row.view(0)), row.number<bool>(1)}) : std::nullopt;
}

// Joins it with what is already asked of that blob. With no state, only a job that asks for more counts as untried.
void queue(sql::Connection& db, RepairJob job, std::optional<RepairState> state = {}) {
  if (const auto before = queued(db, job.blob)) {
    job = {job.blob, before->scheme.raised_to(job.scheme), job.verify || before->verify};
    if (!state && job.scheme == before->scheme && job.verify == before->verify) return;
  }
  db.run(
      "INSERT INTO repairs (blob, scheme, suspect, state) VALUES (?1, ?2, ?3, ?4) ON CONFLICT (blob) DO UPDATE SET "
      "scheme = ?2, suspect = ?3, state = ?4",
      job.blob, sql::Bytes{encode_scheme(job.scheme)}, job.verify, state.value_or(RepairState::untried));
}

}  // namespace

std::vector<BlobId> steps::weak_blobs(sql::Connection& db, layout::RowId row, const Scheme& scheme) {
  std::vector<BlobId> weak;
  if (scheme.parity == 0) return weak;
  for (auto piece = db.query("SELECT blob, scheme FROM pieces JOIN blobs ON id = blob WHERE row = ?", row);
       piece.next();) {
    if (!decode_scheme(piece.view(1)).survives_as_much_as(scheme)) weak.push_back(piece.id<BlobId>(0));
  }
  return weak;
}

void steps::queue_raise(sql::Connection& db, const BlobId& blob, const Scheme& scheme) { queue(db, {blob, scheme}); }

void steps::queue_weak_blobs(sql::Connection& db, layout::RowId row, const Scheme& scheme) {
  for (const BlobId& blob : weak_blobs(db, row, scheme)) queue(db, {blob, scheme});
}

RepairStatus steps::count_repairs(sql::Connection& db) {
  auto row = db.query(
      "SELECT (SELECT count(*) FROM repairs WHERE state < ?1), (SELECT count(*) FROM repairs WHERE state = ?1), "
      "(SELECT count(*) FROM buckets WHERE raised = 1), scrub_began_at, scrubbed_to IS NOT NULL FROM cluster",
      RepairState::unreadable);
  row.next();
  return {.waiting_blobs = row.number(0),
          .unreadable_blobs = row.number(1),
          .buckets_being_raised = row.number(2),
          .scrub_began = WallTime(std::chrono::milliseconds(row.number(3))),
          .scrubbing = row.number<bool>(4)};
}

Future<RepairSurvey> MaintenanceCatalog::survey_repairs(layout::BucketId raised_after) {
  return database_.read([raised_after](sql::Connection& db) {
    RepairSurvey survey{steps::cluster(db)};
    survey.has_untried = db.number("SELECT 1 FROM repairs WHERE state = ? LIMIT 1", RepairState::untried) != 0;
    survey.has_tried = db.number("SELECT 1 FROM repairs WHERE state > ? LIMIT 1", RepairState::untried) != 0;
    if (auto row = db.query("SELECT name FROM buckets WHERE raised = 1 ORDER BY id <= ?, id LIMIT 1", raised_after);
        row.next()) {
      survey.raised_bucket = steps::find_bucket(db, row.string(0));
    }
    auto row = db.query("SELECT scrub_began_at, scrubbed_to FROM cluster");
    row.next();
    survey.scrub_began_at = time_at(row, 0);
    if (!row.is_null(1)) survey.scrubbed_to = row.string(1);
    return survey;
  });
}

Future<RepairBatch> MaintenanceCatalog::blobs_on_device(layout::DeviceId device, RepairCursor from) {
  return database_.read([device, from = std::move(from)](sql::Connection& db) {
    RepairBatch batch;
    std::set<BlobId> seen;
    auto row = db.scan(
        "SELECT first_block, state = 'live', owner FROM extents WHERE device = ? AND first_block >= ? ORDER BY 1",
        device, from.number);
    for (size_t rows = 0; !batch.next && row.next(); ++rows) {
      if (rows == kRowsPerBatch) {
        batch.next = RepairCursor{row.number(0)};
      } else if (row.number<bool>(1) && seen.insert(row.id<BlobId>(2)).second) {
        batch.jobs.push_back({row.id<BlobId>(2)});
      }
    }
    return batch;
  });
}

Future<RepairBatch> MaintenanceCatalog::queued_repairs(bool untried, RepairCursor from) {
  return database_.read([untried, from = std::move(from)](sql::Connection& db) {
    RepairBatch batch;
    auto row = untried ? db.scan("SELECT blob, scheme, suspect FROM repairs WHERE state = ?", RepairState::untried)
                       : db.scan("SELECT blob, scheme, suspect FROM repairs WHERE blob > ? ORDER BY blob",
                                 sql::Bytes{from.text});
    while (batch.jobs.size() < kRowsPerBatch && row.next()) {
      batch.jobs.push_back({row.id<BlobId>(0), decode_scheme(row.view(1)), row.number<bool>(2)});
    }
    if (batch.jobs.size() == kRowsPerBatch)
      batch.next = RepairCursor{.text = std::string(batch.jobs.back().blob.raw())};
    return batch;
  });
}

// Current versions, and then old ones. What becomes current meanwhile is queued as it does.
Future<RepairBatch> MaintenanceCatalog::weak_blobs(Bucket bucket, RepairCursor from) {
  return database_.read([bucket = std::move(bucket), from = std::move(from)](sql::Connection& db) {
    RepairBatch batch;
    std::set<BlobId> seen;
    size_t rows = 0;
    RepairCursor reached = from;
    const auto take = [&](sql::Query&& row) {
      for (; rows < kRowsPerBatch && batch.jobs.size() < kRowsPerBatch; ++rows) {
        if (!row.next()) return true;
        reached = {row.number(1), row.string(0), from.in_history};
        for (const BlobId& blob : steps::weak_blobs(db, row.number<layout::RowId>(1), bucket.scheme)) {
          if (seen.insert(blob).second) batch.jobs.push_back({blob, bucket.scheme});
        }
      }
      batch.next = reached;
      return false;
    };
    const sql::Bytes key{from.text};
    if (!from.in_history) {
      if (take(db.scan("SELECT key, row FROM objects WHERE bucket = ? AND key > ? ORDER BY key", bucket.id, key))) {
        batch.next = RepairCursor{.in_history = true};
      }
    } else if (take(db.scan("SELECT key, row FROM history WHERE bucket = ? AND key = ? AND row < ? ORDER BY row DESC",
                            bucket.id, key, from.number))) {
      take(db.scan("SELECT key, row FROM history WHERE bucket = ? AND key > ? ORDER BY key, row DESC", bucket.id, key));
    }
    return batch;
  });
}

Future<> MaintenanceCatalog::end_raise(Bucket bucket) {
  return database_.write([bucket = std::move(bucket)](sql::Connection& db) {
    db.run("UPDATE buckets SET raised = 0 WHERE id = ? AND scheme = ?", bucket.id,
           sql::Bytes{encode_scheme(bucket.scheme)});
  });
}

Future<RepairBatch> MaintenanceCatalog::blobs_to_scrub(RepairCursor from) {
  return database_.read([from = std::move(from)](sql::Connection& db) {
    RepairBatch batch;
    for (auto row = db.query("SELECT id FROM blobs WHERE id > ? ORDER BY id LIMIT ?", sql::Bytes{from.text},
                             kBlobsPerScrubBatch);
         row.next();) {
      batch.jobs.push_back({.blob = row.id<BlobId>(0), .verify = true});
    }
    if (batch.jobs.size() == kBlobsPerScrubBatch) {
      batch.next = RepairCursor{.text = std::string(batch.jobs.back().blob.raw())};
    }
    return batch;
  });
}

Future<> MaintenanceCatalog::begin_scrub() {
  return database_.write([](sql::Connection& db) {
    db.run("UPDATE cluster SET scrub_began_at = ?, scrubbed_to = x'' WHERE scrubbed_to IS NULL", wall_time());
  });
}

Future<> MaintenanceCatalog::record_scrub(std::optional<RepairCursor> next) {
  return database_.write([next = std::move(next)](sql::Connection& db) {
    if (next) {
      db.run("UPDATE cluster SET scrubbed_to = ?", sql::Bytes{next->text});
    } else {
      db.run("UPDATE cluster SET scrubbed_to = NULL");
    }
  });
}

Future<> MaintenanceCatalog::suspect(std::vector<layout::BlobVersion> blobs) {
  return database_.write([blobs = std::move(blobs)](sql::Connection& db) {
    for (const auto& [blob, generation] : blobs) {
      if (db.number("SELECT 1 FROM blobs WHERE id = ? AND generation = ?", blob, generation) == 0) continue;
      queue(db, {.blob = blob, .verify = true});
    }
  });
}

Future<> MaintenanceCatalog::end_repair(RepairJob job, Scheme asked, std::optional<RepairState> state) {
  return database_.write([job, asked, state](sql::Connection& db) {
    if (db.number("SELECT 1 FROM blobs WHERE id = ?", job.blob) == 0) return;
    if (state) return queue(db, {job.blob, asked, job.verify}, state);
    db.run("UPDATE blobs SET scheme = ? WHERE id = ?", sql::Bytes{encode_scheme(job.scheme)}, job.blob);
    const auto waiting = queued(db, job.blob);
    if (!waiting || (waiting->verify && !job.verify)) return;
    if (job.scheme.raised_to(asked).survives_as_much_as(waiting->scheme)) {
      db.run("DELETE FROM repairs WHERE blob = ?", job.blob);
    }
  });
}

Future<LostObjects> MaintenanceCatalog::lost_objects() {
  return database_.read([](sql::Connection& db) {
    LostObjects lost;
    if (db.number("SELECT 1 FROM repairs WHERE state = ? LIMIT 1", RepairState::unreadable) == 0) return lost;
    // With IS TRUE, PostgreSQL hashes the lost rows, and does not walk them for each object.
    auto row = db.query(
        "WITH lost AS MATERIALIZED (SELECT row FROM repairs JOIN pieces USING (blob) WHERE state = ?) "
        "SELECT name, key, versioning != 0 AND length(upload) = 0, version, upload FROM ("
        " SELECT bucket, key, version, x'' AS upload FROM objects WHERE (row IN (SELECT row FROM lost)) IS TRUE UNION"
        " SELECT bucket, key, version, x'' FROM history WHERE (row IN (SELECT row FROM lost)) IS TRUE UNION"
        " SELECT bucket, key, 0, id FROM uploads JOIN parts ON upload = id WHERE (row IN (SELECT row FROM lost)) IS "
        "TRUE"
        ") AS found JOIN buckets ON id = bucket ORDER BY name, key LIMIT ?",
        RepairState::unreadable, protocol::kMaxLostObjects + 1);
    while (row.next()) {
      lost.objects.push_back(
          {row.string(0), row.string(1), row.number<bool>(2) ? to_text(row.number<VersionId>(3)) : "", row.string(4)});
    }
    lost.truncated = lost.objects.size() > protocol::kMaxLostObjects;
    if (lost.truncated) lost.objects.pop_back();
    return lost;
  });
}

}  // namespace crowfly::gateway
