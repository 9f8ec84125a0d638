#pragma once

// What the catalog gives to repair, and takes from it.

#include "gateway/catalog/records.h"

namespace crowfly::gateway {

// A blob to look at, and mend if need be.
struct RepairJob {
  layout::BlobId blob;
  layout::Scheme scheme;  // What it must have at least.
  bool verify = false;    // Read all its shards first.
};

// Stored by number.
enum class RepairState { untried = 0, put_off = 1, unreadable = 2 };

// Where a search for jobs has got to. A new one is at the start.
struct RepairCursor {
  uint64_t number = 0;  // A block or a row.
  std::string text;     // A blob's id or a key.
  bool in_history = false;
};

struct RepairBatch {
  std::vector<RepairJob> jobs;
  std::optional<RepairCursor> next;  // Nothing at the end.
};

struct BlobRecord {
  layout::BlobVersion version;
  std::vector<layout::Segment> segments;
  layout::Scheme scheme;
  std::optional<RepairState> repair_state;
  PoolId pool{};
};

// It goes back from the newest blob by so many rows or so much time, whichever is more.
struct LatestSearch {
  std::set<layout::DeviceId> devices;
  size_t rows = 0;
  std::chrono::milliseconds reach{};
};

// A few of the blobs that were last written to each device.
struct LatestBlobs {
  std::map<layout::DeviceId, std::vector<layout::BlobId>> by_device;
  bool is_exhaustive = false;  // The search saw every blob, so a device with none here has none.
};

// What there is for repair to do, but for the devices.
struct RepairSurvey {
  ClusterRecord cluster;
  bool has_untried = false;
  bool has_tried = false;
  std::optional<Bucket> raised_bucket;
  WallTime scrub_began_at;
  std::optional<std::string> scrubbed_to;
};

}  // namespace crowfly::gateway
