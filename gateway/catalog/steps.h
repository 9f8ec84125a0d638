#pragma once

// The steps that several of the catalog's operations share. Each runs inside its caller's transaction.

#include <set>
#include <string>

#include "gateway/catalog/changes/change_record.h"
#include "gateway/catalog/db/database.h"
#include "gateway/catalog/journal_records.h"
#include "gateway/catalog/tables.h"
#include "gateway/catalog/tenant_records.h"
#include "protocol/admin/check.h"

namespace crowfly::gateway::steps {

// cluster/counters.cpp. Each number is given out once.
layout::RowId new_row(sql::Transaction& db);
uint64_t new_ticket(sql::Transaction& db);
uint64_t advance_feed(sql::Transaction& db);    // To a number that no layout has yet.
void count_other_change(sql::Transaction& db);  // Of a change that takes none of those, but calls for a snapshot.

// A change to who may do what, or to where objects go.
template <class Work>
auto write_access(Database& database, Work work) {
  return database.write(
      [work = std::move(work)](sql::Transaction& db) {
        count_other_change(db);
        return work(db);
      },
      Job::Kind::access);
}

// cluster/cluster.cpp
std::vector<DeviceRecord> devices(sql::Transaction& db);
ClusterRecord cluster(sql::Transaction& db);
void record_device(sql::Transaction& db, const DeviceRecord& device);
// Before a device gives up all of its paths but those that are `kept`.
void remember_paths(sql::Transaction& db, const DeviceRecord& device, const std::vector<std::string>& kept);
ClusterStatus usage(sql::Transaction& db);

// cluster/gateways.cpp. The first three do nothing on SQLite, and only PostgreSQL has the rest.
void record_arena_owner(sql::Transaction& db, const ReservationId& arena, uint64_t gateway);
void forget_arena_owner(sql::Transaction& db, const ReservationId& arena);
bool has_owner(sql::Transaction& db, const ReservationId& arena);
std::vector<GatewayStatus> gateways(sql::Transaction& db, uint64_t own);
uint64_t live_gateways(sql::Transaction& db);
void void_terms(sql::Transaction& db, uint64_t gateway, const std::string& refusal);  // Unless others serve.
void announce_takeover(sql::Transaction& db);
// Since what they remember may not be in the catalog. With `for_good`, they stop.
void expel_all(sql::Transaction& db, uint64_t term, bool for_good);

// cluster/redundancy.cpp
void choose_schemes(sql::Transaction& db);
std::vector<RedundancyStatus> describe_schemes(sql::Transaction& db);
void require_each_buckets_redundancy(sql::Transaction& db, PoolId pool);
uint64_t usable_bytes(const layout::Pool& pool, const layout::Scheme& scheme, const layout::Scheme& of_pool);

// cluster/pools.cpp
PoolId pool_id(sql::Transaction& db, const std::string& name);

// access/tenants.cpp
TenantRecord find_tenant(sql::Transaction& db, const std::string& name);
Lineage lineage_of(sql::Transaction& db, TenantId tenant);

// changes/change_log.cpp
void add_event(sql::Transaction& db, const ObjectEvent& event);
void prefetch_for_record(sql::Transaction& db);
LastRecord last_record(sql::Transaction& db);
uint64_t current_term(sql::Transaction& db);
std::optional<bool> has_record(sql::Transaction& db, const Recorded& recorded);  // Nothing if it is too old to tell.
// These two are of the whole transaction, as its last step.
Recorded record_changes(sql::Transaction& db, Journalling journalling, uint64_t last_attempt);
void record_takeover(sql::Transaction& db, uint64_t term, Journalling journalling);
LastRecord store_record(sql::Transaction& db, const LastRecord& last, const JournalRecord& record,
                        uint64_t journalled_to);
void skip_change_numbers(sql::Transaction& db, uint64_t count);  // So that no reader takes what follows for the next.

// changes/feed.cpp
void add_to_feed(sql::Transaction& db, const std::vector<ObjectEvent>& events);
size_t trim_feed(sql::Transaction& db, size_t most);

// journal/anchors.cpp
Anchor anchor(sql::Transaction& db);        // Without the logs' controllers.
Anchor draft_anchor(sql::Transaction& db);  // With them, and the next version.
bool is_journal_full(sql::Transaction& db, const Anchor& anchor);

// journal/logs.cpp
std::vector<JournalLog> journal_logs(sql::Transaction& db);
bool abandon_log(sql::Transaction& db, const ReservationId& id);  // Whose writer is gone. False if it is no log.
void adopt_log(sql::Transaction& db, JournalLog log);             // That only an anchor knows of.
void drop_logs_closed_by(sql::Transaction& db, uint64_t record);
void require_snapshot(sql::Transaction& db);

// maintenance/check.cpp
protocol::CheckReply check(sql::Transaction& db, const protocol::CheckRequest& request);

// maintenance/repairs.cpp
std::vector<layout::BlobId> weak_blobs(sql::Transaction& db, layout::RowId row, const layout::Scheme& scheme);
void queue_raise(sql::Transaction& db, const layout::BlobId& blob, const layout::Scheme& scheme);
void queue_weak_blobs(sql::Transaction& db, layout::RowId row, const layout::Scheme& scheme);
RepairStatus count_repairs(sql::Transaction& db);

// maintenance/snapshots.cpp
layout::Scheme strongest_scheme(sql::Transaction& db, const std::set<layout::DeviceId>& down);
StoredSnapshot stored_snapshot(sql::Transaction& db, const SnapshotRow& row);
void settle_snapshot(sql::Transaction& db, uint64_t number);
void drop_snapshots_before(sql::Transaction& db, uint64_t number);

// maintenance/restore.cpp
// Voids every layout and reservation, and holds back allocation until a lease has passed and, if it awaits writers,
// until resume_writes(). A scrub then finds what is lost.
void begin_restore(sql::Transaction& db, const Restoration& restoration);
void require_allocation_allowed(sql::Transaction& db);

// objects/buckets.cpp
BucketRow bucket_row(sql::Transaction& db, const BucketName& name);
inline Bucket find_bucket(sql::Transaction& db, const BucketName& name) { return bucket_row(db, name).bucket; }
inline layout::BucketId bucket_id(sql::Transaction& db, const BucketName& name) { return find_bucket(db, name).id; }

// objects/bucket_settings.cpp
inline constexpr std::string_view kLifecycleSetting = "lifecycle";
std::shared_ptr<const LifecycleRules> lifecycle_of(sql::Transaction& db, const Bucket& bucket);
void put_setting(sql::Transaction& db, layout::BucketId bucket, std::string_view name,
                 const std::optional<std::string>& value);

// objects/rows.cpp
layout::RowId store_content(sql::Transaction& db, const Commit& commit);
void share_whole(sql::Transaction& db, layout::RowId row, const SharedBytes& source);
void drop_row(sql::Transaction& db, layout::RowId row);

// objects/lookups.cpp
inline const sql::Select<uint64_t()> kFeedNumber{{kCluster}, "SELECT feed FROM cluster"};
layout::Layout layout_of(sql::Transaction& db, const Part& part);  // Without keys.

// objects/versions.cpp
struct Version {
  Object object;
  bool in_history = false;

  bool is_marker() const { return object.summary.etag.empty(); }
};
// No marker.
std::optional<Version> find_current(sql::Transaction& db, layout::BucketId bucket, const std::string& key);
// With no id, the newest. It may be a delete marker.
std::optional<Version> find_version(sql::Transaction& db, layout::BucketId bucket, const std::string& key,
                                    std::optional<VersionId> id);
Version require_version(sql::Transaction& db, layout::BucketId bucket, const ObjectName& name);  // Or throws.
VersionId add_version(sql::Transaction& db, const Bucket& bucket, const std::string& key, Object object,
                      const std::optional<Version>& current);
// Returns the delete marker, if the bucket's versioning calls for one.
std::optional<VersionId> delete_current(sql::Transaction& db, const Bucket& bucket, const std::string& key,
                                        WallTime now);
// In a bucket that never had versions. The row stays, for another key to take.
void detach_current(sql::Transaction& db, layout::BucketId bucket, const std::string& key, const Object& current);
// Whatever its lock says.
void delete_version(sql::Transaction& db, layout::BucketId bucket, const std::string& key, const Version& version);
// Scans of versions, merged by key and then newest first. In each, `key {}` asks for the key $2.
sql::Sql merge_versions(const std::vector<std::string>& scans);

// objects/objects.cpp
std::optional<Expiry> expiry_of(sql::Transaction& db, const Bucket& bucket, const std::string& key,
                                const Object& object);
Stored commit(sql::Transaction& db, const Commit& commit);
PartRules check_destination(sql::Transaction& db, const Destination& destination, const WriteCondition& condition,
                            const Lock& lock);
Stored put_object(sql::Transaction& db, const Bucket& bucket, const std::string& key, Object object,
                  const WriteCondition& condition);

// objects/appends.cpp
void check_append(sql::Transaction& db, const std::string& key, const std::optional<Version>& current, uint64_t offset);
// Turns `object`, which has only the new bytes, into the current version with those at its end.
void prepend_current(sql::Transaction& db, const Bucket& bucket, const Object& current, Object& object);

// objects/uploads.cpp
UploadRow find_upload(sql::Transaction& db, layout::BucketId bucket, const Destination& destination);
void put_part(sql::Transaction& db, UploadRow upload, const Part& part, const Encryption& encryption);
void drop_upload(sql::Transaction& db, layout::BucketId bucket, const std::string& key, const std::string& id);

// space/blobs.cpp
void add_blob(sql::Transaction& db, const NewBlob& blob);  // With one reference.
void drop_reference(sql::Transaction& db, const layout::BlobId& blob);
std::vector<layout::RowId> rows_naming(sql::Transaction& db, const layout::BlobId& blob);
bool is_live(sql::Transaction& db, const layout::BlobVersion& blob);

// space/deallocation.cpp
void note_reclaimed(sql::Transaction& db, const std::vector<layout::Extent>& freed);

// space/arenas.cpp
void require_unended(sql::Transaction& db, const ReservationId& arena);

// space/reservations.cpp
std::optional<ReservationRow> client_reservation(sql::Transaction& db, const ReservationId& id,
                                                 const std::string& access_key);
Destination destination_of(sql::Transaction& db,
                           const ReservationRow& reservation);  // No bucket's name, if it is gone.
Error reservation_ended();
std::set<layout::DeviceId> devices_with_controllers(sql::Transaction& db, const ReservationId& reservation);
void end_reservation(sql::Transaction& db, const ReservationId& reservation,
                     const std::set<layout::DeviceId>& in_doubt);

}  // namespace crowfly::gateway::steps
