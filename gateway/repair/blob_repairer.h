#pragma once

#include <atomic>

#include "gateway/repair/segment_repair.h"

namespace crowfly::gateway {

// Brings a blob back to its scheme, a segment at a time. One mechanism thus rebuilds, drains, replaces damage and
// raises redundancy. Any thread may call it.
class BlobRepairer {
 public:
  // What was left undone.
  struct Outcome {
    bool is_too_large = false;
    int least_margin = INT32_MAX;  // Of the segments that the setting put off.
    Lack lack = Lack::nothing;
  };

  BlobRepairer(MaintenanceCatalog& catalog, engine::Engine& engine, Arenas& arenas, ReadLeases& leases,
               Buffers& buffers, size_t window)
      : parts_{catalog, arenas, buffers, window, rewritten_bytes_}, engine_(engine), leases_(leases) {}

  // Throws what a write throws; or Unreadable, once all the rest has been repaired and the catalog knows of the loss.
  // `setting` must outlive it.
  Task<Outcome> repair(RepairJob job, RepairSetting& setting);

  // Whether the end of each of the blob's shards on the device is there. Nothing if that says nothing, as when it has
  // none. Throws engine::Error if the device is away.
  Task<std::optional<bool>> spot_check(layout::BlobId id, layout::DeviceId device);

  uint64_t rewritten_bytes() const { return rewritten_bytes_; }
  uint64_t verified_bytes() const { return verified_bytes_; }
  uint64_t damaged_shards() const { return damaged_shards_; }

 private:
  struct Findings {
    std::set<layout::DeviceId> unread;
    std::set<layout::DeviceId> damaged;
    bool is_inconsistent = false;  // Its data is sound, and its parity was made wrongly.
  };

  Task<Findings> verify(LeasedLayout& leased, std::optional<layout::DeviceId> only, const RepairSetting& setting);
  Task<SegmentRepair::Outcome> mend(LeasedLayout& leased, SegmentRepair::Need need, const Findings& findings,
                                    RepairSetting& setting);

  std::atomic<uint64_t> rewritten_bytes_ = 0;
  std::atomic<uint64_t> verified_bytes_ = 0;
  std::atomic<uint64_t> damaged_shards_ = 0;
  const SegmentRepair::Parts parts_;
  engine::Engine& engine_;
  ReadLeases& leases_;
};

}  // namespace crowfly::gateway
