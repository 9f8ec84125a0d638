#pragma once

// The layout protocol's messages. docs/reference/protocol.md says what each means.

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "layout/checksum.h"
#include "layout/layout.h"

namespace crowfly::protocol {

inline constexpr std::string_view kProtocolVersion = "1";
inline constexpr std::string_view kRoutePrefix = "/_crowfly/v1/";
inline constexpr std::string_view kLayoutHeader = "x-crowfly-layout";
inline constexpr std::string_view kHaveHeader = "x-crowfly-have";
inline constexpr std::string_view kDeclinedHeader = "x-crowfly-declined";
inline constexpr size_t kMaxLayoutHeaderBytes = 4096;
inline constexpr size_t kMaxRequestBytes = 8 << 20;
inline constexpr size_t kMaxReplyBytes = 32 << 20;
inline constexpr int kMaxJsonDepth = 16;

// Which cluster, and the epoch at which its gateway started. A device list is good while this stays the same.
struct ClusterState {
  layout::ClusterId id;
  uint64_t epoch = 0;

  bool operator==(const ClusterState&) const = default;
};

struct Device {
  layout::DeviceId id{};
  std::string jbof;
  uint64_t blocks = 0;
  std::vector<std::string> paths;  // Target URLs, best first.
  std::string host_nqn;            // If not empty, the name under which this client must connect.
  bool trusts_flush = false;       // The operator says that its target honours Flush.
  bool trusts_address = false;     // And that no address of its target moves to another head.

  bool operator==(const Device&) const = default;
};

// The reply to GET devices.
struct DeviceList {
  ClusterState cluster;
  std::vector<Device> devices;
};

// The value of the response header x-crowfly-layout, and the body where that says `in_body`.
struct LayoutReply {
  enum class Form { layout, in_body, unchanged };

  Form form = Form::layout;
  ClusterState cluster;
  layout::BucketId bucket_id{};
  layout::RowId row{};
  std::string stamp;  // Changes with the row or the generation of any of its blobs. Sent back as x-crowfly-have.
  uint64_t feed = 0;
  std::chrono::milliseconds lease{};
  layout::Layout layout;  // The size always; pieces in Form::layout alone.
  uint32_t priority = 0;  // Of the reader, from 1 to 64; 0 if it has none.
};

// POST renew.
struct RenewRequest {
  std::string bucket;
  layout::BucketId bucket_id{};
  uint64_t since = 0;
};
struct RenewReply {
  ClusterState cluster;
  std::chrono::milliseconds lease{};
  uint64_t feed = 0;
  bool drop = false;  // Nothing is renewed.
  std::vector<layout::RowId> changed;
};

// POST hold.
struct HoldRequest {
  std::string bucket;
  std::string key;
  std::vector<layout::BlobVersion> blobs;
};
struct HoldReply {
  std::chrono::milliseconds lease{};
};

// POST reserve, answered by a Grant.
struct ReserveRequest {
  std::string bucket;
  std::string key;
  std::string upload_id;  // With part_number, for a part of a multipart upload.
  uint32_t part_number = 0;
  uint64_t bytes = 0;
  uint64_t expected_bytes = 0;  // In the end, if that is known, so that what cannot fit is refused at once.
  bool writes_parity = false;
  bool encrypts = false;                       // It can.
  std::map<std::string, std::string> headers;  // Those of the commit that bear on permission or encryption.
};

// A controller that a writer will use.
struct Controller {
  layout::DeviceId device{};
  std::string path;
  std::string host_nqn;
  uint16_t id = 0;
  std::string head;  // As fabric::Controller has it. Empty if the writer does not say.

  bool operator==(const Controller&) const = default;
};

// POST extend, answered by a Grant: renews a reservation, adds `bytes` to it, and records controllers.
struct ExtendRequest {
  layout::BlobId blob;
  uint64_t bytes = 0;
  std::vector<Controller> controllers;
  uint64_t offset = 0;  // Where the last grant ended. With it, asking for bytes is safe to retry.
};

struct Grant {
  ClusterState cluster;
  layout::BlobId blob;
  std::chrono::milliseconds lease{};
  std::vector<layout::Segment> segments;  // The new ones only; whole chunks, following on from those granted before.
  bool is_encrypted = false;              // As the segments then are.
  bool is_each_encrypted = false;         // For a batch: each object must be, under a key of its own.
  uint32_t priority = 0;
};

// POST commit.
struct CommitRequest {
  layout::BlobId blob;
  std::vector<layout::Segment> segments;
  layout::Checksum checksum;                   // Of all the bytes.
  std::map<std::string, std::string> headers;  // What a PUT would carry: metadata and conditions.
  std::string data_key;                        // That the writer chose, if the segments are encrypted.
};
struct CommitReply {
  std::string etag;        // With its quotes.
  std::string version_id;  // Empty unless the bucket has versions.
};

// POST release, answered by 204: ends a reservation without a commit.
struct ReleaseRequest {
  layout::BlobId blob;
  std::vector<layout::DeviceId> in_doubt;  // Where a write may yet land.
};

struct DeviceStatus {
  Device device;
  bool reachable = false;
  std::string trouble;  // Why it is not.
  uint64_t free_bytes = 0;
  uint64_t reserved_bytes = 0;
  uint64_t live_bytes = 0;
  uint64_t retired_bytes = 0;
  uint64_t quarantined_bytes = 0;
  bool draining = false;
  uint64_t down_for_s = 0;
  bool filling = false;
  // As its target last gave them.
  std::string model;
  std::string serial;
  bool has_smart_log = false;
  uint32_t percent_worn = 0;
  uint64_t media_errors = 0;
  bool failing_writes = false;  // It failed one of the gateway's in the last minute.
  bool slow = false;            // New objects avoid it.
  bool unverified = false;      // It may have lost writes, and repair has yet to read all that it holds.
  std::string flush_risk;       // Why its target may acknowledge a Flush without doing it, and the remedy.
};

// In bytes of large objects, with the pool's own redundancy.
struct PoolSpace {
  std::string name;
  uint64_t usable_bytes = 0;
  uint64_t writable_bytes = 0;
  bool is_full = false;                  // It has no room, or has just refused a write for lack of it.
  uint64_t rebuild_shortfall_bytes = 0;  // What would not fit on the others, if a drive or a JBOF were lost.

  bool operator==(const PoolSpace&) const = default;
};

// What the cluster's setting, or a bucket's own, comes to on this hardware.
struct RedundancyStatus {
  std::string bucket;  // Empty for the cluster.
  std::string setting;
  std::string scheme;
  uint32_t survives_drives = 0;
  uint32_t survives_jbofs = 0;
  bool writes_with_a_jbof_down = false;
  uint64_t usable_bytes = 0;

  bool operator==(const RedundancyStatus&) const = default;
};

struct RepairStatus {
  std::string activity;  // Empty while it has nothing to do.
  std::string trouble;   // Why the last try failed, if it did.
  uint64_t waiting_blobs = 0;
  uint64_t unreadable_blobs = 0;
  uint64_t buckets_being_raised = 0;
  uint64_t scrub_began_ms = 0;  // Since 1970.
  bool scrubbing = false;
  // Since the gateway started.
  uint64_t rewritten_bytes = 0;
  uint64_t verified_bytes = 0;
  uint64_t damaged_shards = 0;

  bool operator==(const RepairStatus&) const = default;
};

// Of the catalog, in the pool.
struct SnapshotStatus {
  uint64_t every_ms = 0;
  uint64_t taken_ms = 0;  // Since 1970; 0 if there is none.
  uint64_t bytes = 0;
  bool current = false;  // Nothing has changed since.
  bool whole = false;    // No block that it names has been freed.
  std::string trouble;   // Why the last try failed, if it did.

  bool operator==(const SnapshotStatus&) const = default;
};

// One of those that share a catalog.
struct GatewayStatus {
  std::string name;
  std::string release;
  uint64_t silent_ms = 0;
  bool leads = false;  // It runs repair, lifecycle rules and snapshots.
  bool answered = false;

  bool operator==(const GatewayStatus&) const = default;
};

// The reply to GET status.
struct Status {
  std::string release;
  ClusterState cluster;
  std::chrono::milliseconds lease{};
  std::string redundancy;
  uint64_t buckets = 0;
  uint64_t objects = 0;
  uint64_t object_bytes = 0;
  uint64_t requests = 0;       // Since the gateway started.
  uint64_t payload_bytes = 0;  // Object bytes that crossed the gateway since it started.
  std::vector<DeviceStatus> devices;
  std::vector<RedundancyStatus> schemes;  // The cluster's first.
  RepairStatus repair;
  SnapshotStatus snapshot;
  // Since a restore: nothing can be stored until both are false.
  bool awaits_writers = false;
  bool awaits_leases = false;
  bool catalog_failed_sync = false;     // Nothing can be changed until the gateway restarts.
  std::string database;                 // Empty for SQLite, as is
  std::vector<GatewayStatus> gateways;  // this.
  std::string catalog_damage;           // With the remedy.
  std::vector<PoolSpace> pools;
  std::string health;  // "ok", or what needs attention.

  bool is_read_only() const {
    return awaits_writers || awaits_leases || catalog_failed_sync || !catalog_damage.empty();
  }
};

// Compact JSON in ASCII, for each message above. Throws FormatError if a string is not UTF-8.
template <class Message>
std::string encode(const Message& message);

// Ignores fields that it does not know. Any layout or segments in the result are valid.
// Throws FormatError, or UnsupportedError for a version, cipher or redundancy that this release cannot read.
template <class Message>
Message decode(std::string_view json);

}  // namespace crowfly::protocol
