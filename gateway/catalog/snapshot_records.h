#pragma once

// What the catalog gives to snapshots and restores, and takes from them.

#include "gateway/catalog/records.h"

namespace crowfly::gateway {

// A sealed copy of the catalog, in a blob. This is all that is needed to read it.
struct StoredSnapshot {
  uint64_t number = 0;
  WallTime taken_at;
  layout::BlobVersion blob;
  std::vector<layout::Segment> segments;
  std::string key;  // Empty for the master key.
};

// The master key, under the root secret. Both are empty if it is not sealed.
struct SealedKeys {
  bool operator==(const SealedKeys&) const = default;

  std::string sealed;
  std::string check;  // The same for the same root key and master key.
};

struct SnapshotSurvey {
  ClusterRecord cluster;
  std::optional<StoredSnapshot> newest;
  bool is_settled = false;   // The devices lead to the newest, and older ones are gone.
  bool is_current = false;   // The newest can be read, and nothing has changed since.
  bool is_whole = false;     // No block that the newest names has been freed.
  bool keeps_space = false;  // Some retired space waits for the next snapshot.
  WallTime timed_from;

  bool has_journal = false;
  bool is_journal_whole = false;  // With the newest snapshot, it leads to the catalog as it is.
  bool is_journal_full = false;
  bool has_weak_logs = false;
  std::set<std::set<layout::DeviceId>> closed_log_devices;  // Of each set that a new snapshot would let go.
  uint64_t newest_weight = 0;
};

struct SnapshotStart {
  WallTime at;
  uint64_t ticket = 0;
  uint64_t changes = 0;
  layout::Scheme scheme;  // It survives what any bucket does, and what `auto` would, if enough devices are up.
  uint64_t follows = 0;
  uint64_t record = 0;
  uint64_t weight = 0;
};

// The other may be the newer, and have let go of blocks that this one needs.
class SnapshotOvertaken : public Error {
 public:
  SnapshotOvertaken() : Error(Code::service_unavailable, "another gateway took one meanwhile; try again") {}
};

// What the devices show of the cluster's life since a copy of its catalog was made.
struct Restoration {
  uint64_t epoch = 0;
  std::set<layout::DeviceId> devices;  // That answered; at least one.
  bool awaits_writers = false;
  std::optional<StoredSnapshot> source;  // If the copy came from the pool.
};

}  // namespace crowfly::gateway
