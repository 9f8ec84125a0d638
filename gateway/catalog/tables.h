#pragma once

// The catalog's tables, and a struct for each one's rows. The migrations in schema/ say what each column is for.
// Columns are matched with fields by their order, in the records that are nested here too.

#include "gateway/catalog/columns.h"
#include "gateway/catalog/db/journal.h"
#include "gateway/catalog/db/transaction.h"
#include "gateway/catalog/repair_records.h"

namespace crowfly::gateway {
namespace sql {

template <auto kPack, auto kUnpack, Value::Kind kItsKind = Value::Kind::bytes>
struct PackedBy {
  static constexpr Value::Kind kKind = kItsKind;
  static constexpr auto pack = kPack;
  static constexpr auto unpack = kUnpack;
};

// clang-format off
template <> struct Packed<Fields> : PackedBy<encode_fields, decode_fields> {};
template <> struct Packed<Lock> : PackedBy<encode_lock, decode_lock> {};
template <> struct Packed<Encryption> : PackedBy<encode_encryption, decode_encryption> {};
template <> struct Packed<layout::Scheme> : PackedBy<encode_scheme, decode_scheme> {};
template <> struct Packed<std::optional<ObjectChecksum>> : PackedBy<encode_checksum, decode_checksum> {};
template <> struct Packed<std::optional<DefaultRetention>> : PackedBy<encode_default_retention, decode_default_retention> {};
template <> struct Packed<std::vector<std::string>> : PackedBy<encode_paths, decode_paths, Value::Kind::text> {};
// clang-format on

}  // namespace sql

inline constexpr auto kSmall = sql::AnyTable::Size::small;
inline constexpr auto kLarge = sql::AnyTable::Size::large;

// The cluster.

struct ClusterRow {
  protocol::ClusterState state;
  std::chrono::milliseconds longest_lease{};
  uint32_t last_device = 0;
  uint64_t last_row = 0;
  uint64_t last_ticket = 0;
  uint64_t feed = 0;
  uint64_t feed_floor = 0;
  std::string redundancy;
  layout::Scheme scheme;
  WallTime scrub_began_at;
  std::optional<sql::Blob> scrubbed_to;
  sql::Blob master_key_id;
  uint64_t last_snapshot = 0;
  WallTime snapshot_at;
  std::optional<uint64_t> kept_after;
  uint64_t other_changes = 0;  // Those that take no row, ticket or feed number.
  bool awaits_writers = false;
  int awaits_leases = 0;  // Or one of the values below.
  uint64_t last_bucket = 0;
  uint32_t last_pool = 0;
  uint64_t last_tenant = 0;
};
inline const sql::Table<ClusterRow> kCluster{
    "cluster", kSmall,
    "id epoch longest_lease_ms last_device last_row last_ticket feed feed_floor redundancy scheme scrub_began_at "
    "scrubbed_to master_key_id last_snapshot snapshot_at kept_after amendments awaits_writers awaits_leases "
    "last_bucket last_pool last_tenant"};

// Until the first start after a restore.
inline constexpr int kRestoredWithLoss = 2;
inline constexpr int kRestoredWhole = 3;

struct DeviceRow {
  DeviceRecord device;
  uint64_t free_blocks = 0;
};
inline const sql::Table<DeviceRow, layout::DeviceId> kDevices{
    "devices", kSmall,
    "id jbof blocks last_path labelled_epoch paths draining remembered filling pool unverified free_blocks"};

inline const sql::Table<layout::DeviceId, layout::DeviceId> kForgottenDevices{"forgotten_devices", kSmall, "id"};

inline const sql::Table<std::pair<std::string, layout::DeviceId>, std::string> kFormerPaths{"former_paths", kSmall,
                                                                                            "path device"};

struct PoolRow {
  PoolId id{};
  std::string name;
  layout::Scheme scheme;
};
inline const sql::Table<PoolRow, PoolId> kPools{"pools", kSmall, "id name scheme"};

inline const sql::Table<std::pair<std::string, PoolId>, std::string> kPoolJbofs{"pool_jbofs", kSmall, "jbof pool"};

inline const sql::Table<std::tuple<uint64_t, sql::Blob, sql::Blob>, uint64_t> kWrappingKeys{"wrapping_keys", kSmall,
                                                                                            "id master_key_id sealed"};

// Space.

struct ExtentRow {
  layout::Extent extent;
  std::string state;
  sql::Blob owner;
};
inline const sql::Table<ExtentRow, layout::DeviceId, uint64_t> kExtents{"extents", kLarge,
                                                                        "device first_block blocks state owner"};

struct ReservationRow {
  ReservationId id;
  std::string access_key;
  std::optional<layout::BucketId> bucket;  // Nothing for an arena.
  sql::Blob key;                           // Empty for a batch.
  std::string upload_id;
  uint32_t part_number = 0;
  layout::Scheme scheme;
  bool is_encrypted = false;
  uint64_t bytes = 0;
  uint64_t shards = 0;
  uint64_t renewals = 0;
  std::optional<WallTime> ended_at;
  bool is_quarantined = false;
  std::optional<std::string> etag;  // If it was committed.
  std::optional<VersionId> version;
  uint64_t charged_bytes = 0;  // Only if 0.4.0 made it.
  uint64_t charged_objects = 0;
};
inline const sql::Table<ReservationRow, ReservationId> kReservations{
    "reservations", kLarge,
    "id access_key bucket key upload part_number scheme encrypted bytes shards renewals ended_at quarantined etag "
    "version charged_bytes charged_objects"};

struct ControllerRow {
  ReservationId reservation;
  protocol::Controller controller;
};
inline const sql::Table<ControllerRow, ReservationId, protocol::Controller> kControllers{
    "controllers", kLarge, "reservation device path host_nqn id head"};

struct BlobRow {
  layout::BlobVersion blob;
  uint64_t references = 0;
  sql::Blob placement;
  layout::Scheme scheme;
  PoolId pool{};
  sql::Blob sealed_key;
};
inline const sql::Table<BlobRow, layout::BlobId> kBlobs{"blobs", kLarge,
                                                        "id generation refs placement scheme pool data_key"};

struct RetirementRow {
  uint64_t ticket = 0;
  layout::BlobVersion blob;
  WallTime retired_at;
  sql::Blob placement;
};
inline const sql::Table<RetirementRow, uint64_t> kRetirements{"retirements", kLarge,
                                                              "ticket blob generation retired_at placement"};

struct ReclaimedRow {
  layout::DeviceId device{};
  uint64_t first_block = 0;
  uint64_t end_block = 0;
};
inline const sql::Table<ReclaimedRow, layout::DeviceId, uint64_t> kReclaimed{"reclaimed", kLarge,
                                                                             "device first_block end_block"};

// Objects.

struct BucketRow {
  Bucket bucket;
  protocol::Usage stored;  // Versions, and the quotas.
  uint64_t pending_bytes = 0;
  uint64_t pending_objects = 0;
  std::string redundancy;
  bool is_raised = false;
  uint64_t policy_feed = 0;
  uint64_t cache_bytes = 0;
  uint64_t cache_clock = 0;
  uint64_t evictions = 0;

  bool is_cache() const { return cache_bytes > 0; }
  protocol::Usage usage() const {
    return {stored.bytes + pending_bytes, stored.objects + pending_objects, stored.quota_bytes, stored.quota_objects};
  }
};
inline const sql::Table<BucketRow, layout::BucketId> kBuckets{
    "buckets", kSmall,
    "id name created_at versioning object_lock default_retention has_lifecycle region scheme tenant pool bytes objects "
    "quota_bytes quota_objects pending_bytes pending_objects redundancy raised policy_feed cache_bytes cache_clock "
    "evictions"};

struct SettingRow {
  layout::BucketId bucket{};
  std::string name;
  sql::Blob value;
};
inline const sql::Table<SettingRow, layout::BucketId, std::string_view> kBucketSettings{"bucket_settings", kSmall,
                                                                                        "bucket name value"};

struct VersionRow {
  layout::BucketId bucket{};
  sql::Blob key;
  Object object;
};
inline constexpr std::string_view kVersionColumns =
    "bucket key row version size etag checksum modified_at parts upload attributes tags lock encryption";
inline const sql::Table<VersionRow, layout::BucketId, sql::Bytes> kObjects{"objects", kLarge, kVersionColumns};
inline const sql::Table<VersionRow, layout::BucketId, sql::Bytes, layout::RowId> kHistory{"history", kLarge,
                                                                                          kVersionColumns};

struct PieceRow {
  layout::RowId row{};
  uint64_t object_end = 0;
  uint64_t length = 0;
  layout::BlobId blob;
  uint64_t blob_offset = 0;
};
inline const sql::Table<PieceRow, layout::RowId, uint64_t> kPieces{"pieces", kLarge,
                                                                   "row object_end length blob blob_offset"};

struct ObjectPartRow {
  layout::RowId row{};
  uint64_t position = 0;
  uint32_t number = 0;
  Span span;
  std::optional<ObjectChecksum> checksum;
};
inline const sql::Table<ObjectPartRow, layout::RowId, uint64_t> kObjectParts{
    "object_parts", kLarge, "row position number object_offset size checksum"};

struct UploadRow {
  layout::BucketId bucket{};
  sql::Blob key;
  std::string id;
  WallTime initiated_at;
  layout::Algorithm algorithm{};  // 0 for none.
  bool composite = false;
  Metadata metadata;

  Upload upload() const {
    const auto chosen = algorithm == layout::Algorithm{} ? std::nullopt : std::optional(algorithm);
    return {key, id, initiated_at, chosen, composite, metadata};
  }
};
inline const sql::Table<UploadRow, layout::BucketId, sql::Bytes, std::string> kUploads{
    "uploads", kLarge, "bucket key id initiated_at algorithm composite attributes tags lock encryption"};

struct PartRow {
  std::string upload_id;
  Part part;
};
inline const sql::Table<PartRow, std::string, uint32_t> kParts{"parts", kLarge,
                                                               "upload number row size etag checksum modified_at"};

struct CacheEntryRow {
  layout::RowId row{};
  layout::BucketId bucket{};
  uint64_t used = 0;
  uint64_t size = 0;
  sql::Blob key;
  std::string upload_id;
};
inline const sql::Table<CacheEntryRow, layout::RowId> kCacheEntries{"cache_entries", kLarge,
                                                                    "row bucket used size key upload"};

// Access.

struct TenantRow {
  TenantId id{};
  std::string name;
  std::optional<TenantId> parent;
  PoolId pool{};
  uint32_t priority = 0;
  protocol::Usage usage;
};
inline const sql::Table<TenantRow, TenantId> kTenants{
    "tenants", kSmall, "id name parent pool priority bytes objects quota_bytes quota_objects"};

struct KeyRow {
  std::string id;
  TenantId tenant{};
  sql::Blob secret;
  sql::Blob old_secret;
  WallTime old_until;
  bool is_admin = false;
  protocol::DirectAccess direct{};
  WallTime created_at;
  WallTime expires_at;
  std::string policy;
  std::string note;
  uint64_t policy_feed = 0;
};
inline const sql::Table<KeyRow, std::string> kAccessKeys{
    "access_keys", kSmall,
    "id tenant secret old_secret old_until admin direct created_at expires_at policy note policy_feed"};

// Maintenance.

struct RepairRow {
  RepairJob job;
  RepairState state{};
};
inline const sql::Table<RepairRow, layout::BlobId> kRepairs{"repairs", kLarge, "blob scheme suspect state"};

struct SnapshotRow {
  uint64_t number = 0;
  layout::BlobId blob;
  WallTime taken_at;
  uint64_t ticket = 0;
  uint64_t changes = 0;
  bool is_settled = false;
  sql::Blob key;
  uint64_t record = 0;
  uint64_t weight = 0;
  uint64_t anchored_generation = 0;
};
inline const sql::Table<SnapshotRow, uint64_t> kSnapshots{
    "snapshots", kSmall, "number blob taken_at ticket changes settled key record weight anchored_generation"};

// The journal.

struct JournalRow {
  uint64_t base = 0;
  uint64_t reserve_blocks = 0;
  uint64_t anchor_version = 0;
  sql::Blob anchor_digest;
  sql::Blob sealed_keys;
  sql::Blob seal_check;
  sql::Blob ancestry;
};
inline const sql::Table<JournalRow> kJournal{
    "journal", kSmall, "base reserve_blocks anchor_version anchor_digest sealed_keys seal_check ancestry"};

struct JournalLogRow {
  ReservationId id;
  layout::DeviceId device{};
  sql::Blob key;
  sql::Blob extents;
  uint64_t used_blocks = 0;
  uint64_t closed_at = 0;
};
inline const sql::Table<JournalLogRow, ReservationId> kJournalLogs{"journal_logs", kSmall,
                                                                   "id device key extents used_blocks closed_at"};

// Changes.

struct FeedRow {
  uint64_t number = 0;
  layout::BucketId bucket{};
  layout::RowId row{};
};
inline const sql::Table<FeedRow, uint64_t> kFeed{"feed", kLarge, "number bucket row"};

struct ChangeRow {
  uint64_t number = 0;
  uint64_t position = 0;
  sql::Blob events;
  sql::Blob changed_rows;
  RecordId id;
  RecordId parent;
  uint64_t journalled_to = 0;
};
inline const sql::Table<ChangeRow, uint64_t> kChanges{
    "changes", kLarge, "number position events changed_rows term attempt parent_term parent_attempt journalled_to"};

struct LastRecord {
  uint64_t number = 0;
  uint64_t position = 0;
  RecordId id;
  uint64_t journalled_to = 0;
};

// All that a snapshot holds. The change record has the rows of all but the last.
inline const std::vector<const sql::AnyTable*> kAllTables{
    &kCluster,        &kDevices,      &kForgottenDevices, &kFormerPaths, &kPools,       &kPoolJbofs, &kWrappingKeys,
    &kExtents,        &kReservations, &kControllers,      &kBlobs,       &kRetirements, &kReclaimed, &kBuckets,
    &kBucketSettings, &kObjects,      &kHistory,          &kPieces,      &kObjectParts, &kUploads,   &kParts,
    &kCacheEntries,   &kTenants,      &kAccessKeys,       &kRepairs,     &kSnapshots,   &kJournal,   &kJournalLogs,
    &kFeed,           &kChanges};

}  // namespace crowfly::gateway
