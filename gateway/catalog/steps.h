#pragma once

// The steps that several of the catalog's operations share. Each runs inside its caller's transaction.

#include <set>
#include <string>

#include "gateway/catalog/connection.h"
#include "gateway/catalog/records.h"
#include "gateway/catalog/tenant_records.h"
#include "protocol/admin/check.h"

namespace crowfly::gateway::steps {

// cluster.cpp
std::vector<DeviceRecord> devices(sql::Connection& db);
ClusterRecord cluster(sql::Connection& db);
void record_device(sql::Connection& db, const DeviceRecord& device);
// Before a device gives up all of its paths but those that are `kept`.
void remember_paths(sql::Connection& db, layout::DeviceId device, const std::vector<std::string>& kept);
ClusterStatus usage(sql::Connection& db);

// gateways.cpp. Only PostgreSQL has these.
std::vector<GatewayStatus> gateways(sql::Connection& db, uint64_t own);
uint64_t live_gateways(sql::Connection& db);
void require_no_others(sql::Connection& db, uint64_t gateway, const std::string& refusal);
void expel_all(sql::Connection& db);

// check.cpp
protocol::CheckReply check(sql::Connection& db, const protocol::CheckRequest& request);

// redundancy.cpp
void choose_schemes(sql::Connection& db);
std::vector<RedundancyStatus> describe_schemes(sql::Connection& db);
void require_each_buckets_redundancy(sql::Connection& db, PoolId pool);

// repairs.cpp
std::vector<layout::BlobId> weak_blobs(sql::Connection& db, layout::RowId row, const layout::Scheme& scheme);
void queue_raise(sql::Connection& db, const layout::BlobId& blob, const layout::Scheme& scheme);
void queue_weak_blobs(sql::Connection& db, layout::RowId row, const layout::Scheme& scheme);
RepairStatus count_repairs(sql::Connection& db);

// deallocation.cpp
void note_reclaimed(sql::Connection& db, const layout::Extent& extent);

// snapshots.cpp
void drop_snapshots_before(sql::Connection& db, uint64_t number);

// restore.cpp
void require_allocation_allowed(sql::Connection& db);  // It can be rehearsed.

// tenants.cpp
TenantRecord find_tenant(sql::Connection& db, const std::string& name);
Lineage lineage_of(sql::Connection& db, TenantId tenant);

// pools.cpp
PoolId pool_id(sql::Connection& db, const std::string& name);

// buckets.cpp
layout::BucketId bucket_id(sql::Connection& db, const BucketName& name);
std::optional<Bucket> bucket_named(sql::Connection& db, const std::string& name);
Bucket find_bucket(sql::Connection& db, const BucketName& name);

// bucket_settings.cpp
inline constexpr std::string_view kLifecycleSetting = "lifecycle";
LifecycleRules lifecycle_of(sql::Connection& db, const Bucket& bucket);
std::optional<std::string> get_setting(sql::Connection& db, layout::BucketId bucket, std::string_view name);
void put_setting(sql::Connection& db, layout::BucketId bucket, std::string_view name,
                 const std::optional<std::string>& value);

// counters.cpp
void rehearse_counters(sql::Connection& db);
layout::RowId new_row(sql::Connection& db);
uint64_t new_ticket(sql::Connection& db);
uint64_t advance_feed(sql::Connection& db);  // To a number that no layout has yet.

// blobs.cpp
void add_blob(sql::Connection& db, const NewBlob& blob);  // With one reference.
void add_reference(sql::Connection& db, const layout::BlobId& blob);
void drop_reference(sql::Connection& db, const layout::BlobId& blob);
void drop_references(sql::Connection& db, layout::RowId row);  // Those of its pieces.
void rehearse_dropping(sql::Connection& db, layout::RowId row);

// rows.cpp
layout::RowId store_content(sql::Connection& db, const Commit& commit);
void drop_row(sql::Connection& db, layout::RowId row);

// lookups.cpp
layout::Layout layout_of(sql::Connection& db, const Part& part);  // Without keys.

// feed.cpp
inline constexpr layout::BucketId kEveryBucket{0};
void add_to_feed(sql::Connection& db, layout::BucketId bucket, layout::RowId row);

// versions.cpp
struct Version {
  Object object;
  bool in_history = false;

  bool is_marker() const { return object.summary.etag.empty(); }
};
// Asks, in two round trips, what replacing or deleting each of these keys' current versions will.
void rehearse_changing(sql::Connection& db, const Bucket& bucket, const std::vector<const std::string*>& keys);
// No marker.
std::optional<Version> find_current(sql::Connection& db, layout::BucketId bucket, const std::string& key);
// With no id, the newest. It may be a delete marker.
std::optional<Version> find_version(sql::Connection& db, layout::BucketId bucket, const std::string& key,
                                    std::optional<VersionId> id);
Version require_version(sql::Connection& db, layout::BucketId bucket, const ObjectName& name);  // Or throws.
VersionId add_version(sql::Connection& db, const Bucket& bucket, const std::string& key, const Object& object,
                      const std::optional<Version>& current);
// Returns the delete marker, if the bucket's versioning calls for one.
std::optional<VersionId> delete_current(sql::Connection& db, const Bucket& bucket, const std::string& key,
                                        WallTime now);
// Whatever its lock says.
void delete_version(sql::Connection& db, layout::BucketId bucket, const std::string& key, const Version& version);

// objects.cpp
std::optional<Expiry> expiry_of(sql::Connection& db, const Bucket& bucket, const std::string& key,
                                const Object& object);
void rehearse_writing(sql::Connection& db, const Destination& destination);  // What any check of it, or commit, asks.
Stored commit(sql::Connection& db, const Commit& commit);
PartRules check_destination(sql::Connection& db, const Destination& destination, const WriteCondition& condition,
                            const Lock& lock);
// Makes commit()'s likelier refusals before anything is written, when they cost a batch on PostgreSQL no second try.
void refuse_early(sql::Connection& db, const Commit& commit);
Stored put_object(sql::Connection& db, const Bucket& bucket, const std::string& key, Object object,
                  const WriteCondition& condition);

// uploads.cpp
Upload find_upload(sql::Connection& db, layout::BucketId bucket, const Destination& destination);
// Of an upload that find_upload() has just found.
std::optional<Part> find_part(sql::Connection& db, const std::string& upload, uint32_t number);
void rehearse_part(sql::Connection& db, const Destination& destination);
void put_part(sql::Connection& db, layout::BucketId bucket, const Upload& upload, const Part& part);
void encrypt_upload(sql::Connection& db, layout::BucketId bucket, const Upload& upload);  // With SSE-S3, from now on.
void drop_upload(sql::Connection& db, layout::BucketId bucket, const std::string& key, const std::string& id);

// arenas.cpp
void require_unended(sql::Connection& db, const ReservationId& arena);

// reservations.cpp
void record_controller(sql::Connection& db, const ReservationId& reservation, const protocol::Controller& controller);
std::set<layout::DeviceId> devices_with_controllers(sql::Connection& db, const ReservationId& reservation);
void end_reservation(sql::Connection& db, const ReservationId& reservation, const std::set<layout::DeviceId>& in_doubt);

}  // namespace crowfly::gateway::steps
