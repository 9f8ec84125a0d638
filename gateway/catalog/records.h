#pragma once

// What goes into and comes out of the catalog. ETags here have no quotes.

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "crowfly/admin.h"
#include "gateway/catalog/lifecycle_rules.h"
#include "gateway/catalog/lock.h"
#include "gateway/error.h"
#include "layout/checksum.h"
#include "layout/layout.h"
#include "layout/redundancy.h"
#include "protocol/admin/tenancy.h"
#include "protocol/data/batch.h"
#include "protocol/data/messages.h"

namespace crowfly::gateway {

WallTime wall_time();

// Six bytes of time, so that new rows gather at the end of an index, then ten random ones.
layout::BlobId new_blob_id();
WallTime time_of(const layout::BlobId& id);

// A client's reservation has the id of the blob that it will become.
using ReservationId = layout::BlobId;

// A version's row, but for S3's null version.
enum class VersionId : uint64_t {};
inline constexpr VersionId kNullVersion{0};

std::string to_text(VersionId version);
std::optional<VersionId> version_from_text(std::string_view text);

// Stored by number.
enum class Versioning { never = 0, enabled = 1, suspended = 2 };

enum class TenantId : uint64_t {};
enum class PoolId : uint32_t {};
inline constexpr TenantId kRootTenant{0};
inline constexpr PoolId kDefaultPool{0};

// With an id, it names only that bucket, and not a later one of that name, which may be another tenant's.
struct BucketName : std::string {
  using std::string::string;
  // NOLINTNEXTLINE(google-explicit-constructor)
  BucketName(std::string name, layout::BucketId only = {}) : std::string(std::move(name)), id(only) {}

  bool admits(layout::BucketId found) const { return id == layout::BucketId{} || id == found; }

  layout::BucketId id{};
};

struct Bucket {
  layout::BucketId id{};
  std::string name;
  WallTime created_at;
  Versioning versioning{};
  bool has_object_lock = false;
  std::optional<DefaultRetention> default_retention;
  bool has_lifecycle = false;
  std::string region;  // Empty for the gateway's.
  layout::Scheme scheme;
  TenantId tenant{};
  PoolId pool{};

  // Replies name no version until the bucket has had versioning.
  std::optional<VersionId> shown(VersionId version) const {
    return versioning == Versioning::never ? std::nullopt : std::optional(version);
  }
};

struct NewBucket {
  std::string name;
  std::string region;
  bool has_object_lock = false;
  Fields settings;
  TenantId tenant{};
};

struct ObjectName {
  BucketName bucket;
  std::string key;
  std::optional<VersionId> version;  // Nothing for the current one.

  bool operator==(const ObjectName&) const = default;
};

struct ObjectChecksum {
  layout::Checksum value;
  uint32_t composite_parts = 0;  // If not 0, `value` is the checksum of so many parts' checksums.
};

// What S3 says of some bytes: an object's, or a part's.
struct Summary {
  uint64_t size = 0;
  std::string etag;
  std::optional<ObjectChecksum> checksum;
  WallTime modified_at;  // Set by the catalog.
};

struct Encryption {
  enum class Kind { none = 0, managed = 1, customer = 2 };  // SSE-S3 and SSE-C. Stored by number.

  bool is_on() const { return kind != Kind::none; }

  Kind kind = Kind::none;
  std::string key_check;  // By which a customer's key is known again.
};

// A storage class is only a label. Any but the standard one is an object's first attribute, where a listing finds it.
inline constexpr std::string_view kStorageClassHeader = "x-amz-storage-class";
inline constexpr std::string_view kStandardStorageClass = "STANDARD";
std::string_view storage_class_of(const Fields& attributes);
void set_storage_class(Fields& attributes, std::string_view storage_class);

// What `crowfly sync` notes on its own work, which it may replace. So a copy or a rename does not keep it.
void drop_origin(Fields& attributes);

// What a writer says of an object.
struct Metadata {
  Fields attributes;  // Headers to serve it with: names in lower case.
  Fields tags;
  Lock lock;
  Encryption encryption;
};

struct Object {
  layout::RowId row{};
  VersionId version{};
  Summary summary;
  uint32_t parts = 0;     // 0 unless it came from a multipart upload,
  std::string upload_id;  // this one.
  Metadata metadata;
};

// What a write made.
struct Stored {
  Summary summary;
  VersionId version{};
  std::optional<Expiry> expiry;
  Encryption::Kind encryption{};
};

// A key's current version, or the version that was named, is a delete marker.
class FoundDeleteMarker : public Error {
 public:
  FoundDeleteMarker(const ObjectName& name, const Object& marker);

  VersionId version;
  WallTime modified_at;
};

struct Deletion {
  std::string key;
  std::optional<VersionId> version;
  std::optional<std::vector<std::string>> etag_in;  // Of the current version, and of any that is named.
};

struct Deleted {
  std::optional<VersionId> version;  // That was named, or else of the delete marker that was made.
  bool is_marker = false;
  std::optional<Error> refusal;
};

// Renames in one bucket. They happen at once: each takes its source, and is judged, as things were before any of them.
struct Renames {
  struct Move {
    std::string source;
    std::string key;
  };

  BucketName bucket;
  std::vector<Move> moves;  // No two have the same source, or the same key.
  // Sees the current versions that a move names, or null, on another thread. It throws to refuse them all.
  std::function<void(size_t index, const Object* source, const Object* replaced)> check;
  // If there is a token, a repeat within an hour changes nothing and has the first one's results.
  std::string token;
  std::string parameters;  // Which a repeat must share.
};

// The versions are as a reply shows them.
struct Renamed {
  std::string etag;
  std::optional<VersionId> version;
  std::optional<VersionId> source_version;
};

struct Span {
  uint64_t offset = 0;
  uint64_t length = 0;
};

// Which of an object's bytes a request is about.
struct Selection {
  enum class Kind { all, range, suffix, part };

  Kind kind = Kind::all;
  uint64_t first = 0;  // A range's first byte, a suffix's length, or a part's number.
  uint64_t last = UINT64_MAX;

  bool operator==(const Selection&) const = default;
};

struct Resolved {
  Bucket bucket;
  uint64_t feed = 0;
  Object object;
  std::optional<Expiry> expiry;
  std::optional<Span> span;  // Nothing if the selection lies outside the object.
  std::optional<ObjectChecksum> span_checksum;
  layout::Layout layout;                 // Covers exactly `span`, if it was asked for.
  std::vector<std::string> sealed_keys;  // Of each of its pieces, if it is encrypted.
  bool is_cached = false;                // Its bucket is a cache.
};

// An object, or with an upload id one of its parts.
struct Destination {
  BucketName bucket;
  std::string key;
  std::string upload_id;
  uint32_t part_number = 0;
};

// A write whose bytes go after those of the current version. At offset 0 there need be none.
struct Append {
  uint64_t offset = 0;
  // Sees the current version before any condition is judged, on another thread. It throws to refuse.
  std::function<void(const Object& current)> check;
};

struct WriteCondition {
  // Each is about the current version. "*" stands for any.
  std::vector<std::string> etag_not_in;
  std::optional<std::vector<std::string>> etag_in;
  std::optional<Append> append{};
};

bool etag_is_in(const std::string& etag, const std::vector<std::string>& list);
Error no_such_key(const std::string& key);
Error no_such_version(const std::string& key, const std::string& version);
Error precondition_failed(const std::string& header);
Error unknown_reservation();
Error not_reserved(const layout::Extent& extent);
Error pool_is_full(uint64_t bytes);
Error too_few_devices(const layout::Scheme& scheme, const layout::Pool& pool, const std::set<layout::DeviceId>& down);

// Written and flushed, in extents that belong to `reservations`.
struct NewBlob {
  layout::BlobId id;
  std::vector<layout::Segment> segments;
  std::vector<ReservationId> reservations;
  layout::Scheme scheme;
  PoolId pool{};
  std::string sealed_key;
};

// Another object's bytes, from `offset`, which are shared and not moved.
struct SharedBytes {
  layout::RowId row{};
  uint64_t offset = 0;
  uint32_t parts = 0;  // For a copy of the whole, which keeps its parts.
};

struct Commit {
  Destination destination;
  std::variant<NewBlob, SharedBytes> content;
  Summary summary;
  Metadata metadata;
  WriteCondition condition;
};

// The row that a commit would share was replaced or deleted first.
class SourceChanged : public Error {
 public:
  SourceChanged() : Error(Code::service_unavailable, "The source keeps changing during the copy; try again.") {}
};

// The blobs that a commit would share have less redundancy than its bucket asks for.
class SourceTooWeak : public Error {
 public:
  SourceTooWeak(std::vector<layout::BlobId> weak, const layout::Scheme& needed)
      : Error(Code::service_unavailable, "The source does not yet have the destination's redundancy; try again."),
        blobs(std::move(weak)),
        scheme(needed) {}

  std::vector<layout::BlobId> blobs;
  layout::Scheme scheme;
};

struct Upload {
  std::string key;
  std::string id;
  WallTime initiated_at;
  std::optional<layout::Algorithm> algorithm;
  bool composite = false;
  Metadata metadata;
  std::optional<Expiry> expiry;  // When a lifecycle rule will abort it. Not in listings.
};

// What its upload asks of a part.
struct PartRules {
  std::optional<layout::Algorithm> algorithm;
  Encryption encryption;
};

struct Part {
  uint32_t number = 0;
  layout::RowId row{};
  Summary summary;
};

struct PartList {
  Upload upload;
  std::vector<Part> parts;
  bool truncated = false;
};

// Of a finished object. The parts have only their numbers, sizes and checksums.
struct ObjectParts {
  Resolved resolved;
  std::vector<Part> parts;
  bool truncated = false;
};

struct ListQuery {
  BucketName bucket;
  std::string prefix;
  std::string delimiter;
  std::string after;
  std::string after_upload_id;             // If set, the uploads of the key `after` that follow it are listed too.
  std::optional<VersionId> after_version;  // Likewise its older versions.
  size_t limit = 0;

  bool operator==(const ListQuery&) const = default;
};

struct ListedObject {
  std::string key;
  Summary summary;
  std::string storage_class;
};

struct ListedVersion {
  ListedObject object;
  VersionId version{};
  VersionId place{};  // To list on from.
  bool is_latest = false;
  bool is_marker = false;
};

template <class Entry>
struct Listing {
  std::vector<Entry> entries;
  std::vector<std::string> prefixes;
  bool truncated = false;
  std::string last;  // The last key or prefix.
};

// A page whose entries are in `text`.
struct RenderedListing : Listing<std::monostate> {
  std::string text;
};

// What a batch may show of each object. Its calls are made on another thread.
struct BatchFilter {
  // Whether the object comes with its layout; `tags` is null if there is none. It throws to refuse the batch.
  std::function<bool(std::string_view key, const Fields* tags)> gives_layout;  // Null for all.
  // Without it, or if it gives nothing, an encrypted object has no layout.
  std::function<std::string(std::string_view sealed)> unseal;
};

// A page of a listing, with layouts.
struct ListedBatch {
  protocol::BatchReply reply;       // Without its token.
  std::optional<std::string> last;  // The last key or prefix, if more follow.
};

// The next thing that a pass of the lifecycle rules will look at. A new one is at the start.
struct LifecycleCursor {
  enum class Stage { objects, history, uploads };

  layout::BucketId bucket{};
  Stage stage{};
  std::string key;
  int64_t row = INT64_MAX;
  std::string upload_id;
};

struct LifecycleProgress {
  std::optional<LifecycleCursor> next;  // Nothing at the pass's end.
  size_t due = 0;
};

// Where a client's next segments go.
struct DeviceChoice {
  uint64_t rotation = 0;               // Chooses the device to start on.
  std::set<layout::DeviceId> avoided;  // Unless that is all of them, and the segments need no parity.
  std::set<layout::DeviceId> shunned;  // Unless the segments need them.
};

// Who asks for a reservation, and of what kind.
struct Reserver {
  std::string access_key;
  BucketName bucket;
  bool is_encrypted = false;
};

// What a live or recent reservation is for. A batch's has no key.
struct ReservedFor {
  Destination destination;
  bool is_encrypted = false;
  bool is_committed = false;
};

struct DeviceRecord {
  layout::DeviceId id{};
  std::string jbof;
  uint64_t blocks = 0;
  std::string last_path;
  uint64_t labelled_epoch = 0;
  std::vector<std::string> paths;  // At the last start. None once it is abandoned.
  bool is_draining = false;
  bool is_remembered = false;  // No --target names it.
  bool is_filling = false;
  PoolId pool{};
  uint64_t unverified = 0;  // How often it was found to have lost writes, since it was last verified.
};

// What a start must know of devices that have left. The paths are only those that no device has now.
struct FormerDevices {
  std::set<layout::DeviceId> forgotten;
  std::map<std::string, layout::DeviceId> forgotten_paths;
  std::map<std::string, layout::DeviceId> abandoned_paths;
};

layout::Pool pool_of(const std::vector<DeviceRecord>& devices, PoolId pool);  // Without those that are draining.
// Leaves only that pool's devices.
ClusterStatus within_pool(ClusterStatus usage, const std::vector<DeviceRecord>& devices, PoolId pool);

// Where there is redundancy, a twentieth of each device is kept for repair, snapshots and the journal.
inline constexpr uint64_t kHeadroomsPerDevice = 20;
// Who wants the blocks. Each may use more of a device than the one before.
enum class Claimant { cache, client, repair, snapshot };
// Beyond the headroom. It is more than the tenth below which a pool is nearly full, and a rebuild waits.
inline uint64_t blocks_kept_from_caches(const DeviceRecord& device) { return device.blocks / 8; }
inline uint64_t least_device_bytes(const layout::Scheme& scheme, uint64_t object_bytes) {
  return object_bytes + object_bytes / scheme.data * scheme.parity;
}
uint64_t headroom_blocks(const DeviceRecord& device, const layout::Scheme& of_pool, uint64_t journal_reserve_blocks);

// Of the devices that are not draining.
struct Space {
  static Space of(std::span<const DeviceStatus> devices);
  bool is_nearly_full() const { return spare_bytes < all_bytes / 10; }

  uint64_t all_bytes = 0;
  uint64_t spare_bytes = 0;
};

struct ClusterRecord {
  protocol::ClusterState state;
  std::chrono::milliseconds longest_lease{};
  uint64_t changes = 0;  // Rises whenever blocks are committed or retired.
  std::vector<DeviceRecord> devices;
  layout::Scheme scheme;
  // Since a restore.
  bool awaits_writers = false;
  bool awaits_leases = false;
  bool is_unstarted = false;  // No gateway has served from it since it was made or restored.

  std::map<PoolId, layout::Scheme> pools;  // `scheme` is the default pool's.
  std::map<PoolId, std::string> pool_names;
  std::map<layout::DeviceId, uint64_t> free_blocks;

  uint64_t journal_reserve_blocks = 0;

  uint64_t headroom_blocks(const DeviceRecord& device) const;
  bool may_allocate() const { return !awaits_writers && !awaits_leases; }
};

// What the sweeper times.
struct Survey {
  struct Reservation {
    ReservationId id;
    uint64_t renewals = 0;
  };

  uint64_t last_ticket = 0;
  std::vector<Reservation> reservations;  // Clients' live ones.
};

}  // namespace crowfly::gateway
