#pragma once

// What the catalog gives to the journal, and takes from it. docs/internals/journal.md explains the terms.

#include <functional>

#include "gateway/catalog/db/journal.h"
#include "gateway/catalog/snapshot_records.h"

namespace crowfly::gateway {

// A change record, as the journal has it.
struct JournalRecord {
  bool operator==(const JournalRecord&) const = default;

  uint64_t number = 0;
  RecordId id;
  RecordId parent;
  std::string events;
  std::string changed_rows;
};

// Blocks on one device that one gateway appends frames to.
struct JournalLog {
  uint64_t blocks() const {
    uint64_t sum = 0;
    for (const layout::Extent& extent : extents) sum += extent.blocks;
    return sum;
  }
  // Where a run of its blocks lies, as far as it has them.
  std::vector<layout::Extent> extents_of(uint64_t first_block, uint64_t count) const;

  ReservationId id;
  layout::DeviceId device{};
  std::string key;
  std::vector<layout::Extent> extents;
  std::optional<protocol::Controller> controller;  // While a write through it may land.
  uint64_t used_blocks = 0;
  uint64_t closed_at = 0;
};

// A set of devices is this strong if it has so many, in so many JBOFs.
struct Strength {
  bool operator==(const Strength&) const = default;

  uint32_t devices = 1;
  uint32_t jbofs = 1;
};

// What tells this catalog's history from that of a copy of it.
struct Ancestry {
  using Age = std::pair<uint64_t, uint64_t>;  // An anchor's term and version.

  // A takeover that reached so few devices that another copy may have been in use on the rest.
  struct Gap {
    Age after;
    uint64_t before_term = 0;
  };

  bool is_foreign(const Age& anchor) const;  // It falls in a gap, so another copy wrote it.

  uint64_t restored_in = 0;  // A term.
  std::vector<Gap> gaps;
};

inline constexpr const char* kForked =
    "two copies of the catalog have been in use, each while the other's devices were down, and neither has all the "
    "changes. Start the one that you want to keep with --accept-loss";

std::string no_quorum(const std::string& failure);  // A reason to refuse. `failure` is one device's, or empty.

// What each device keeps beside its labels, to lead a restore to all the rest.
struct Anchor {
  struct Device {
    layout::DeviceId id{};
    std::string jbof;
    std::vector<std::string> paths;
    bool takes_logs = false;
  };

  std::set<layout::DeviceId> log_devices() const;
  Strength strength_of(const std::set<layout::DeviceId>& some) const;  // Of those that take logs.
  bool are_enough(const std::set<layout::DeviceId>& some, const Strength& wanted) const;
  // Whether every set of that strength has one of these.
  bool meet_all(const std::set<layout::DeviceId>& some, const Strength& strength) const;

  // The quorums. Any set that may take over has a device in common with any that may go on, or that would show it.
  // A device that is `behind` has missed the latest epoch.
  using Devices = std::set<layout::DeviceId>;
  bool may_take_over(const Devices& some, const Devices& behind, bool may_have_rival) const;
  bool may_go_on(const Devices& some) const;  // With changes, if they are also enough.
  bool would_show_takeover(const Devices& some, const Devices& behind) const;

  // Logs that were closed together, and so are copies of each other.
  struct ClosedSet {
    std::set<layout::DeviceId> devices;
    uint64_t blocks = 0;
  };
  std::vector<ClosedSet> closed_sets() const;
  std::set<layout::DeviceId> latest_log_devices() const;  // Of the open logs, or else of the last that were closed.

  layout::ClusterId cluster;
  uint64_t term = 0;
  uint64_t version = 0;
  std::string sealed_keys;
  uint64_t journalled_to = 0;
  Strength full;   // That an append has, unless devices are down.
  Strength least;  // That it always has.
  std::vector<Device> devices;
  std::vector<StoredSnapshot> snapshots;  // The newest last.
  std::vector<JournalLog> logs;
  Ancestry ancestry;
};

struct JournalSurvey {
  Anchor anchor;  // As it should be.
  std::set<layout::DeviceId> behind;
  bool is_anchored = false;
  bool may_allocate = false;
  bool is_scarce = false;  // It is full, and the next snapshot needs the room that is left.
  uint64_t most_log_blocks = 0;
};

struct LogRequest {
  std::vector<std::pair<layout::DeviceId, std::optional<protocol::Controller>>> devices;  // The best first.
  uint64_t least_blocks = 0;
  uint64_t blocks = 0;
};

struct OpenedLogs {
  std::vector<JournalLog> logs;
  Anchor anchor;  // It must be on their devices before they are written.
};

struct UsedLog {
  ReservationId id;
  uint64_t used_blocks = 0;
  bool in_doubt = false;
};

// Where a catalog stands, before a takeover.
struct Position {
  Anchor anchor;
  uint64_t number = 0;  // Of its last record.
  RecordId last;
  uint64_t epoch = 0;
  bool may_lack_commits = false;  // It was not synced.
  bool lacks_commits = false;
  bool is_on_same_server = false;  // It is shared, and its database has run since the last takeover.
  bool is_restored = false;        // And has not been started yet.
};

// What a takeover has found in the pool.
struct Handover {
  uint64_t term = 0;                                   // 0 to stay in the last.
  std::function<std::optional<JournalRecord>()> next;  // The records that the catalog lacks.
  uint64_t epoch = 0;
  Anchor newest;
  std::optional<Restoration> loss;  // If even with those it lacks some.
  bool is_restored = false;
  std::optional<Ancestry::Gap> gap;
};

// The journal cannot bring the catalog up to date, whichever devices come back.
class StaleCatalog : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace crowfly::gateway
