#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

#include "gateway/async/future.h"
#include "gateway/catalog/gateway_records.h"
#include "gateway/catalog/records.h"
#include "gateway/catalog/repair_records.h"
#include "gateway/catalog/snapshot_records.h"
#include "gateway/catalog/tenant_records.h"
#include "layout/check.h"
#include "layout/quarantine.h"
#include "layout/upkeep.h"

namespace crowfly::gateway {

class Database;
class PostgresDatabase;
class RecentLookups;
namespace sql {
class Connection;
}

// The map from keys to blocks, and of all space. Each call is one whole operation: it happens entirely or not at all,
// and a change is durable before its future is ready. No call blocks. Refusals are thrown as Error.
//
// It keeps these true:
//  1. The extents of a device, each in one state, partition it between its labels.
//  2. A blob's reference count is the number of pieces that name it, and never rises from zero.
//  3. Blocks go from live to free only by way of a retirement, whose ticket is never reused.
//  4. Blocks that a recorded controller may still write go to quarantine, never to free.
//  5. Whatever changes what a key or a version resolves to appends the old row to the feed.
//  6. No version is deleted while its lock forbids that.
//  7. A blob that has less redundancy than a bucket which uses it is among the repairs, or the bucket is `raised`.
//  8. A blob lies in the pool of every bucket that uses it.
//  9. No operation raises a count of usage past its quota.
class Catalog {
 public:
  // Creates or migrates the file. Throws std::runtime_error.
  Catalog(const std::filesystem::path& file, size_t reader_threads);
  Catalog(const DatabaseUrl& url, size_t reader_threads);  // Likewise, in PostgreSQL.
  ~Catalog();

  bool has_failed_to_sync() const;
  // Empty until damage is found, and then its cause and the remedy. Every write is refused from then on.
  std::string damage() const;
  bool has_damaged_rights() const;           // The keys and policies that it gives may not be those that were stored.
  void verify(const std::stop_token& stop);  // Reads all that is stored, for what check() cannot see. It blocks.
  std::string reason_to_stop() const;        // If there is one, every call is refused from now on.

  // With its log, if a crash left one. It blocks.
  static void copy_file(const std::filesystem::path& from, const std::filesystem::path& to);
  static void copy_file(const std::filesystem::path& from,
                        const DatabaseUrl& to);  // No gateway may have served from it.
  // Refuses writes meanwhile, and everything once it has, or may have, succeeded. It blocks, and throws
  // std::runtime_error.
  layout::MoveCatalogReply move_to(const DatabaseUrl& url);

  // Several gateways. Only a shared catalog takes the calls after the first two.
  bool is_shared() const { return shared_ != nullptr; }
  // Rises when a write's outcome is unknown, or this gateway was expelled. Its arenas may then not be as it remembers.
  uint64_t upsets() const;
  Future<> refresh();  // access_era() then knows of all that was committed before this call, as it does after any read.
  Future<> join(std::string name, std::string release);  // It expels any other of that name.
  Task<uint64_t> agree(Terms terms);  // Refused if others serve under other terms. Gives the epoch for clients.
  Future<Standing> beat(Heartbeat heartbeat, bool may_rejoin);
  Future<bool> take_labels();  // Until a heartbeat frees them. False if another gateway has them.
  Future<> leave();

  // The cluster.
  Future<ClusterRecord> cluster();
  // Raises the epoch, raises the longest lease to at least `lease`, and ends the arenas of gateways that are gone.
  // Requires the lock on every device that those wrote through `block`.
  Future<> start_epoch(std::chrono::milliseconds lease);
  Future<uint64_t> raise_epoch();
  Future<> record_label(layout::DeviceId device, uint64_t epoch);
  Future<> set_longest_lease(std::chrono::milliseconds lease);
  Future<layout::DeviceId> new_device_id();
  Future<> record_device(DeviceRecord device);  // A new one's space is all free.
  Future<layout::Status> usage();               // Counts and space; the rest is left for the caller.

  // Redundancy. Each change works out every bucket's scheme anew, and is refused if it leaves too few devices.
  Future<> set_redundancy(layout::Redundancy redundancy);
  Future<> set_bucket_redundancy(BucketName bucket, std::optional<layout::Redundancy> redundancy);
  Future<> set_draining(layout::DeviceId device, bool is_draining, bool must_fit);
  Future<> forget_device(layout::DeviceId device);  // Refused unless it is draining, and all free.
  Future<FormerDevices> former_devices();
  Future<> add_device(DeviceRecord device, std::optional<DeviceRecord> replaced);
  Future<> set_filling(layout::DeviceId device, bool is_filling);

  // Repair. Each search gives a bounded batch.
  Future<RepairSurvey> survey_repairs(layout::BucketId raised_after);
  Future<RepairBatch> blobs_on_device(layout::DeviceId device, RepairCursor from);
  Future<RepairBatch> queued_repairs(bool untried, RepairCursor from);
  Future<RepairBatch> weak_blobs(Bucket bucket, RepairCursor from);
  Future<RepairBatch> blobs_to_scrub(RepairCursor from);
  Future<> end_raise(Bucket bucket);  // Unless it has been raised again.
  Future<> begin_scrub();             // Unless one is under way.
  Future<> record_scrub(std::optional<RepairCursor> next);
  Future<> suspect(std::vector<layout::BlobVersion> blobs);
  Future<std::optional<BlobRecord>> find_blob(layout::BlobId blob);
  // Puts the replacement's segments in place of the one where they start, and retires that. False, with nothing
  // changed, if the blob has changed or gone.
  Future<bool> replace_segment(layout::BlobVersion blob, NewBlob replacement);
  // With no state, the blob now has the job's scheme, which stands for what was `asked`.
  Future<> end_repair(RepairJob job, layout::Scheme asked, std::optional<RepairState> state);
  Future<layout::LostObjects> lost_objects();  // If there are any, this scans the objects.

  // Lost writes.
  Future<LatestBlobs> latest_blobs(LatestSearch search);
  Future<> mark_unverified(layout::DeviceId device);
  Future<> mark_verified(layout::DeviceId device, uint64_t unverified);  // Unless its count has risen again.

  // Deallocation. An arena borrows the blocks for it, so that it is fenced as a write is.
  Future<std::vector<layout::DeviceId>> devices_to_deallocate();
  Future<std::vector<layout::Extent>> reserve_reclaimed(ReservationId arena, layout::DeviceId device,
                                                        uint64_t most_blocks);
  Future<> forget_reclaimed(layout::DeviceId device);

  // Snapshots, in the order of the steps of one.
  Future<SnapshotSurvey> survey_snapshots();
  // With `keep_whole`, what is retired from now on is kept.
  Future<SnapshotStart> begin_snapshot(bool keep_whole, std::set<layout::DeviceId> down);
  void copy_to(const std::filesystem::path& file, const std::stop_token& stop);  // And verifies the copy. It blocks.
  Future<> add_snapshot(SnapshotStart start, NewBlob blob);
  Future<> settle_snapshot(uint64_t number);  // Drops the older ones, and lets what only they named be reclaimed.
  Future<> keep_snapshot_whole(bool keep);    // From now on, if there is one.
  Future<std::string> master_key_id();        // Empty before there is one.
  Future<std::vector<WrappingKeyRecord>> wrapping_keys();
  Future<> set_master_key(std::string id, std::vector<WrappingKeyRecord> changed);

  // Voids every layout and reservation, and holds back allocation until a lease has passed and, if it awaits writers,
  // until resume_writes(). A scrub then finds what is lost.
  Future<> begin_restore(Restoration restoration);
  Future<> resume_writes();

  // Tenants and their keys.
  // What find_key(), find_lineage() and bucket_rules() gave, but for usage, stands while this stays the same. Nothing
  // while it changes.
  std::optional<uint64_t> access_era() const;
  Future<std::optional<KeyHolder>> find_key(std::string id);
  Future<Lineage> find_lineage(TenantId tenant);
  Future<BucketRules> bucket_rules(BucketName name);
  // `check` is given each bucket's policy, on another thread, and may throw to refuse.
  Future<TenantRecord> create_tenant(layout::TenantChange tenant,
                                     std::function<void(std::string_view bucket, std::string_view policy)> check);
  Future<TenantRecord> change_tenant(layout::TenantChange change);
  Future<std::vector<std::string>> delete_tenant(std::string name);  // With its keys, whose ids it gives.
  Future<std::vector<TenantRecord>> list_tenants(TenantRange range, std::string after, size_t limit);
  Future<> create_key(KeyRecord key);
  // `check` and `change` are called on another thread, and may throw to refuse. Null stands for a key that is not
  // there.
  Future<KeyRecord> change_key(std::string id, std::function<void(KeyRecord*)> change);
  Future<KeyRecord> delete_key(std::string id, std::function<void(KeyRecord*)> check);
  Future<std::vector<KeyRecord>> list_keys(TenantRange range, std::string after, size_t limit);

  // Quotas.
  Future<layout::BucketUsage> set_quota(BucketName bucket, layout::QuotaChange change);
  Future<std::vector<layout::BucketUsage>> list_usage(TenantRange range, std::string after, size_t limit);

  // Pools. A JBOF changes pools only while it holds no objects. Each change gives the devices that it moved.
  Future<std::vector<layout::DeviceId>> fill_pool(layout::PoolChange change, bool is_new);
  Future<std::vector<layout::DeviceId>> delete_pool(std::string name);
  Future<std::vector<layout::PoolStatus>> list_pools();

  // Buckets.
  Future<bool> create_bucket(NewBucket bucket);  // False if its tenant has it already.
  Future<Bucket> find_bucket(BucketName name);
  Future<std::vector<Bucket>> list_buckets(std::optional<TenantId> tenant, std::string prefix, std::string after,
                                           size_t limit, std::function<bool(const Bucket&)> is_wanted);
  Future<> delete_bucket(BucketName name);
  // Small documents that the catalog keeps for a bucket, and does not read. Putting nothing removes one.
  Future<std::optional<std::string>> get_setting(BucketName bucket, std::string name);
  Future<> put_setting(BucketName bucket, std::string name, std::optional<std::string> value);
  // The same for those in BucketRules. `check`, if there is one, is called on another thread, and may throw to refuse.
  Future<> put_rule(BucketName bucket, std::string_view name, std::optional<std::string> value,
                    std::function<void(const BucketRules&)> check = {});
  Future<> set_versioning(BucketName bucket, Versioning versioning);
  Future<> set_object_lock(BucketName bucket, std::optional<DefaultRetention> retention);  // For good.
  Future<LifecycleRules> lifecycle(BucketName bucket);
  Future<> set_lifecycle(BucketName bucket, LifecycleRules rules);

  // Objects.
  Future<Resolved> resolve(ObjectName name, Selection selection, bool with_layout);
  Future<ObjectParts> object_parts(ObjectName name, uint32_t after, size_t limit);
  // `render` appends an object to the text, on another thread.
  Future<RenderedListing> list_objects(ListQuery query, std::function<void(const ListedObject&, std::string&)> render);
  // What was read between two calls that give the same number is still current. Nothing during a commit.
  std::optional<uint64_t> era() const;
  Future<Listing<ListedVersion>> list_versions(ListQuery query);
  // Refuses now what commit() would refuse now.
  Future<PartRules> check_write(Destination destination, WriteCondition condition, Lock lock, uint64_t bytes);
  Future<Stored> commit(Commit commit);
  // One that is refused does not stop the others.
  Future<std::vector<Deleted>> delete_objects(BucketName bucket, std::vector<Deletion> deletions,
                                              bool bypass_governance);
  // Each returns the version that it changed, as a reply shows it.
  Future<std::optional<VersionId>> set_tags(ObjectName name, Fields tags);
  Future<std::optional<VersionId>> set_retention(ObjectName name, std::optional<Retention> retention,
                                                 bool bypass_governance);
  Future<std::optional<VersionId>> set_legal_hold(ObjectName name, bool is_on);

  // A bounded batch of the lifecycle rules' work. The survey only counts what is due, and so spares the writer.
  Future<LifecycleProgress> survey_lifecycle(LifecycleCursor from, WallTime now);
  Future<LifecycleProgress> apply_lifecycle(LifecycleCursor from, WallTime now);

  // Multipart uploads.
  Future<Upload> create_upload(BucketName bucket, Upload upload);  // Returns it with its id.
  Future<Listing<Upload>> list_uploads(ListQuery query);
  Future<PartList> list_parts(Destination upload, uint32_t after, size_t limit);
  // Fails if any of the parts has been replaced.
  Future<Stored> complete_upload(Destination upload, std::vector<Part> parts, Summary summary,
                                 WriteCondition condition);
  Future<> abort_upload(Destination upload);

  // Readers' batches and leases. The replies' `lease` and `cluster` are left for the caller, here and below.
  Future<layout::BatchReply> resolve_batch(BucketName bucket, std::vector<std::string> keys, BatchFilter filter = {});
  Future<ListedBatch> list_batch(ListQuery query, BatchFilter filter = {});
  Future<layout::RenewReply> changes(layout::RenewRequest request);
  Future<> hold(std::vector<layout::BlobVersion> blobs);

  // Clients' reservations.
  Future<layout::Grant> reserve(Reserver reserver, layout::ReserveRequest request, DeviceChoice choice);
  Future<std::optional<ReservedFor>> find_reservation(std::string access_key, ReservationId id);
  Future<layout::Grant> extend(std::string access_key, layout::ExtendRequest request, DeviceChoice choice);
  // The reservation says where the commit's NewBlob goes; its own destination is a guess, which saves time if it is
  // right. A retry gets only the first one's ETag and version.
  Future<Stored> commit_reservation(std::string access_key, Commit commit);
  // A batch's reservation has no key, and a segment for each run.
  Future<layout::Grant> reserve_batch(Reserver reserver, std::vector<uint64_t> runs, DeviceChoice choice);
  // All or none, in order, into the reservation's bucket. Gives their versions, to a retry too.
  Future<std::vector<VersionId>> commit_batch(std::string access_key, ReservationId id, std::vector<Commit> commits);
  Future<> release(std::string access_key, layout::ReleaseRequest request);

  // Arenas: a gateway's own reservations, each on one device. A file, which a lock fences, has no controller.
  Future<ReservationId> open_arena(std::optional<layout::Controller> controller);
  // Frees `unused`, then reserves about `blocks`, in extents of `least_blocks` or more; failing that, the longest.
  Future<std::vector<layout::Extent>> refill_arena(ReservationId arena, layout::DeviceId device,
                                                   std::vector<layout::Extent> unused, uint64_t least_blocks,
                                                   uint64_t blocks, bool is_upkeep = false);
  Future<> free_from_arena(ReservationId arena, std::vector<layout::Extent> unused);
  Future<bool> close_arena(ReservationId arena, bool in_doubt);  // False if it had been ended already.

  // Quarantine. A page leaves its controllers' states and reasons for the caller.
  Future<layout::QuarantineReply> list_quarantine(layout::QuarantineRequest request);
  Future<> forget_controllers(ReservationId reservation, std::vector<layout::Controller> gone);
  // Frees a bounded batch, unless a controller is still recorded there, and returns its bytes.
  Future<uint64_t> free_quarantine(ReservationId reservation, layout::DeviceId device);

  // A bounded page of a check of rules 1 and 2.
  Future<layout::CheckReply> check(layout::CheckRequest request);

  // Sweeping.
  Future<Survey> survey();
  Future<bool> reclaim(uint64_t last_ticket);            // A bounded batch; true if there may be more.
  Future<bool> expire(Survey::Reservation reservation);  // False if it has been renewed or ended since.
  Future<bool> forget_old_records();                     // A bounded batch; true if there may be more.

 private:
  Task<> hold_unless_live(std::vector<layout::BlobVersion> blobs);
  Future<> renew_tickets(std::vector<layout::BlobVersion> blobs);
  Future<> change_schemes(std::function<void(sql::Connection&)> change);

  std::string name_;
  std::mutex moving_;
  PostgresDatabase* shared_ = nullptr;
  uint64_t gateway_ = 0;
  std::unique_ptr<RecentLookups> recent_;
  std::unique_ptr<Database> database_;
};

}  // namespace crowfly::gateway
