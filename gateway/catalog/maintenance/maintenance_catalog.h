#pragma once

#include <filesystem>
#include <stop_token>

#include "gateway/catalog/records.h"
#include "gateway/catalog/repair_records.h"
#include "gateway/catalog/snapshot_records.h"
#include "platform/async/future.h"
#include "protocol/admin/check.h"
#include "protocol/admin/upkeep.h"

namespace crowfly::gateway {

class Database;

// Background work: repair, lifecycle rules, checks, snapshots and restoring.
class MaintenanceCatalog {
 public:
  explicit MaintenanceCatalog(Database& database) : database_(database) {}

  // Repair. Each search gives a bounded batch.
  Future<RepairSurvey> survey_repairs(layout::BucketId raised_after);
  Future<uint32_t> least_parity();  // That any bucket asks for.
  Future<RepairBatch> blobs_on_device(layout::DeviceId device, RepairCursor from);
  Future<RepairBatch> queued_repairs(bool untried, RepairCursor from);
  Future<RepairBatch> weak_blobs(Bucket bucket, RepairCursor from);
  Future<RepairBatch> blobs_to_scrub(RepairCursor from);
  Future<> end_raise(Bucket bucket);  // Unless it has been raised again.
  Future<> begin_scrub();             // Unless one is under way.
  Future<> record_scrub(std::optional<RepairCursor> next);
  Future<> suspect(std::vector<layout::BlobVersion> blobs);
  Future<std::optional<BlobRecord>> find_blob(layout::BlobId blob);
  // Puts the replacement's segments in place of the one where they start, and retires the shards that they do
  // not keep. False, with nothing changed, if the blob has changed or gone.
  Future<bool> replace_segment(layout::BlobVersion blob, NewBlob replacement);
  // With no state, the blob now has the job's scheme, which stands for what was `asked`.
  Future<> end_repair(RepairJob job, layout::Scheme asked, std::optional<RepairState> state);
  // Evicts the cached objects that use the blob. True if others do, and so are lost.
  Future<bool> record_loss(RepairJob job, layout::Scheme asked);
  Future<LostObjects> lost_objects();  // If there are any, this scans the objects.

  // Lost writes.
  Future<LatestBlobs> latest_blobs(LatestSearch search);
  Future<> mark_unverified(layout::DeviceId device);
  Future<> mark_verified(layout::DeviceId device, uint64_t unverified);  // Unless its count has risen again.

  // A bounded batch of the lifecycle rules' work. The survey only counts what is due, and so spares the writer.
  Future<LifecycleProgress> survey_lifecycle(LifecycleCursor from, WallTime now);
  Future<LifecycleProgress> apply_lifecycle(LifecycleCursor from, WallTime now);

  // A bounded page of a check of rules 1 and 2.
  Future<protocol::CheckReply> check(protocol::CheckRequest request);
  Future<> check_free_space();               // The part of it that is quick.
  void verify(const std::stop_token& stop);  // Reads all that is stored, for what check() cannot see. It blocks.

  // Snapshots, in the order of the steps of one.
  Future<SnapshotSurvey> survey_snapshots();
  // With `keep_whole`, what is retired from now on is kept.
  Future<SnapshotStart> begin_snapshot(bool keep_whole, std::set<layout::DeviceId> down);
  void copy_to(const std::filesystem::path& file, const std::stop_token& stop);  // And verifies the copy. It blocks.
  Future<> add_snapshot(SnapshotStart start, NewBlob blob, std::string key);
  Future<> keep_snapshot_whole(bool keep);  // From now on, if there is one, and no journal stands in for that.
  Future<uint64_t> weight();                // About how many things a snapshot would list.

  Future<> resume_writes();

 private:
  Database& database_;
};

}  // namespace crowfly::gateway
