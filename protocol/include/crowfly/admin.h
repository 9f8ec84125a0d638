#pragma once

// What an operator's calls take and return. The gateway and the SDK share these structs, which are also the admin
// messages of docs/reference/protocol.md.

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace crowfly {

struct DeviceStatus {
  uint32_t id = 0;
  std::string jbof;
  std::vector<std::string> paths;
  bool reachable = false;  // From the gateway.
  std::string trouble;     // Why it is not.
  uint64_t free_bytes = 0;
  uint64_t reserved_bytes = 0;
  uint64_t live_bytes = 0;
  uint64_t retired_bytes = 0;
  uint64_t quarantined_bytes = 0;
  bool draining = false;
  std::chrono::seconds down_for{};
  bool filling = false;
  // As its target last gave them; the two numbers only if it has a SMART log.
  std::string model{};
  std::string serial{};
  std::optional<unsigned> percent_worn{};
  std::optional<uint64_t> media_errors{};
  bool failing_writes = false;  // It failed one of the gateway's in the last minute.
  bool slow = false;            // New objects avoid it.
  bool unverified = false;      // It may have lost writes, and repair has yet to read all that it holds.
  std::string flush_risk{};     // Why its target may acknowledge a Flush without doing it, and the remedy.
  uint64_t blocks = 0;          // Of 4,096 bytes.
  bool trusts_flush = false;    // The operator says that its target honours Flush.
  bool trusts_address = false;  // And that no address of its target moves to another head.
  uint64_t journal_bytes = 0;

  // What is reserved is mostly the gateway's, for writes to come.
  uint64_t spare_bytes() const { return free_bytes + reserved_bytes; }
  uint64_t all_bytes() const { return spare_bytes() + live_bytes + retired_bytes + quarantined_bytes + journal_bytes; }
};

// In bytes of large objects, with the pool's own redundancy.
struct PoolSpace {
  std::string name;
  uint64_t usable_bytes = 0;
  uint64_t writable_bytes = 0;
  bool is_full = false;                  // It has no room, or has just refused a write for lack of it.
  uint64_t rebuild_shortfall_bytes = 0;  // What would not fit on the others, if a drive or a JBOF were lost.
  uint64_t cached_bytes = 0;             // In cache buckets, which give way to other writes.
};

// What the cluster's setting, or a bucket's own, comes to on this hardware (see docs/operating/durability.md).
struct RedundancyStatus {
  std::string bucket;  // Empty for the cluster.
  std::string setting;
  std::string scheme;
  unsigned survives_drives = 0;
  unsigned survives_jbofs = 0;
  bool writes_with_a_jbof_down = false;
  uint64_t usable_bytes = 0;
};

struct RepairStatus {
  std::string activity;  // Empty while it has nothing to do.
  std::string trouble;   // Why its last try failed, if it did.
  uint64_t waiting_blobs = 0;
  uint64_t unreadable_blobs = 0;
  uint64_t buckets_being_raised = 0;
  std::chrono::system_clock::time_point scrub_began;
  bool scrubbing = false;
  // Since the gateway started.
  uint64_t rewritten_bytes = 0;
  uint64_t verified_bytes = 0;
  uint64_t damaged_shards = 0;

  bool operator==(const RepairStatus&) const = default;
};

// Of the catalog, in the pool.
struct SnapshotStatus {
  std::chrono::milliseconds every{};  // 0 if there is no timer.
  std::chrono::system_clock::time_point taken;
  uint64_t bytes = 0;    // 0 if there is none.
  bool current = false;  // Nothing has changed since.
  bool whole = false;    // No block that it names has been freed.
  std::string trouble;   // Why the last try failed, if it did.

  bool operator==(const SnapshotStatus&) const = default;
};

// Of the catalog's changes, in the pool.
struct JournalStatus {
  bool on = false;
  bool failing = false;     // It cannot be written, so nothing can be changed.
  std::string trouble;      // Why that is, or why it is not as safe as it should be.
  std::string key_trouble;  // Why a restore could not get the master key, and the remedy.

  bool operator==(const JournalStatus&) const = default;
};

// Some of its bytes cannot be read.
struct LostObject {
  std::string bucket;
  std::string key;
  std::string version_id;  // Empty if the bucket never had versioning.
  std::string upload_id;   // For a part of an unfinished upload.
};

struct LostObjects {
  std::vector<LostObject> objects;
  bool truncated = false;  // There are more than 10,000.
};

enum class DeviceAction { drain, undrain, forget, fill };

struct AddDeviceRequest {
  std::vector<std::string> paths;  // URLs that all reach it.
  uint32_t replaces = 0;           // A device to drain, or to give up if its URL is among the paths.
  bool overwrite = false;          // Even if it holds other data.
};

// One of those that share a catalog (see docs/operating/scaling.md).
struct GatewayStatus {
  std::string name;
  std::string release;
  std::chrono::milliseconds silent_for{};
  bool leads = false;     // It runs repair, lifecycle rules and snapshots.
  bool answered = false;  // This status is its own.
};

struct MovedCatalog {
  std::string database;  // Its URL, without a user or password.
  uint64_t rows = 0;
  uint64_t objects = 0;
};

struct ClusterStatus {
  std::string release;
  std::string cluster;
  uint64_t epoch = 0;
  std::chrono::milliseconds lease{};
  std::string redundancy;
  uint64_t buckets = 0;
  uint64_t objects = 0;
  uint64_t object_bytes = 0;
  uint64_t requests = 0;       // Since the gateway started.
  uint64_t payload_bytes = 0;  // Object bytes that crossed the gateway since it started.
  std::vector<DeviceStatus> devices;
  std::string json;                         // As received, with any fields that this release does not know.
  std::vector<RedundancyStatus> schemes{};  // The cluster's first.
  RepairStatus repair{};
  SnapshotStatus snapshot{};
  // Since a restore: nothing can be stored until both are false.
  bool awaits_writers = false;
  bool awaits_leases = false;
  bool catalog_failed_sync = false;       // Nothing can be changed until the gateway restarts.
  std::string database{};                 // Empty for SQLite, as is
  std::vector<GatewayStatus> gateways{};  // this.
  std::string catalog_damage{};           // With the remedy.
  std::vector<PoolSpace> pools{};
  std::string health{};  // "ok", or what needs attention.
  JournalStatus journal{};

  bool is_read_only() const {
    return awaits_writers || awaits_leases || catalog_failed_sync || journal.failing || !catalog_damage.empty();
  }
};

struct HeldController {
  std::string path;
  std::string host_nqn;
  uint16_t id = 0;
  std::string state;  // "unprobed", "connected" or "unknown".
  std::string reason;
  uint32_t device = 0;
  std::string head{};  // Of the target, if the writer named it.
};

// What one reservation left in quarantine on one device (see docs/operating/fencing.md).
struct Quarantined {
  std::string reservation;  // 32 hex digits.
  uint32_t device = 0;
  uint64_t bytes = 0;
  std::chrono::system_clock::time_point since;
  std::string writer;  // "client" or "gateway".
  std::string bucket;  // With the key, what a client was writing. Empty if it has been deleted.
  std::string key;
  std::vector<HeldController> controllers{};  // Those not known to be gone.
};

struct ReleaseQuarantineRequest {
  std::string reservation{};
  uint32_t device = 0;            // 0 for all.
  bool writer_is_gone = false;    // Must be set. If it is untrue, the writer may overwrite other objects.
  bool though_connected = false;  // Even if the target has a controller with the writer's NQN and id.
};

// How much a check looked at.
struct CatalogCheck {
  uint64_t extents = 0;
  uint64_t blobs = 0;
};

}  // namespace crowfly
