#pragma once

#include <atomic>
#include <functional>
#include <set>

#include "gateway/blobs/buffers.h"
#include "gateway/blobs/read_leases.h"
#include "gateway/catalog/maintenance/maintenance_catalog.h"
#include "gateway/repair/rebalancer.h"
#include "gateway/space/arenas.h"

namespace crowfly::gateway {

// Brings a blob back to its scheme. It writes each segment that falls short afresh, wherever there is room, and swaps
// it in; so one mechanism rebuilds, drains, replaces damage and raises redundancy. Any thread may call it.
class BlobRepairer {
 public:
  struct Setting {
    struct Place {
      layout::Pool pool;
      layout::Scheme fallback;  // For a blob whose own scheme needs more devices than the pool has left.
    };

    static Setting of(const ClusterRecord& cluster, std::set<layout::DeviceId> down, const engine::Share& share);

    std::map<PoolId, Place> places;
    engine::Share share;
    std::set<layout::DeviceId> down;
    std::set<layout::DeviceId> given_up;  // Down for so long that their shards are to be made again.
    // Told before so many bytes are read. It may block, or throw to stop the work.
    std::function<void(uint64_t bytes)> pace = [](uint64_t) {};
    uint64_t most_bytes = UINT64_MAX;  // A larger blob is left alone.
    bool is_upkeep = false;            // It may use the headroom.
    Rebalancer* rebalancer = nullptr;  // It may have sound segments moved.
    // Verifying reads only the shards there, unless the blob is suspect for another reason.
    std::optional<layout::DeviceId> unverified_device;
  };

  enum class Outcome { done, too_large };

  BlobRepairer(MaintenanceCatalog& catalog, engine::Engine& engine, Arenas& arenas, ReadLeases& leases,
               Buffers& buffers, size_t window)
      : catalog_(catalog), engine_(engine), arenas_(arenas), leases_(leases), buffers_(buffers), window_(window) {}

  // Some of a blob has too few good shards. All the rest has been repaired, and the catalog knows of the loss.
  class Unreadable : public Error {
   public:
    explicit Unreadable(const std::string& cause) : Error(Code::service_unavailable, cause) {}
  };

  // Throws Unreadable, or what a write throws. `setting` must outlive it.
  Task<Outcome> repair(RepairJob job, const Setting& setting);

  // Whether the end of each of the blob's shards on the device is there. Nothing if that says nothing, as when it has
  // none. Throws engine::Error if the device is away.
  Task<std::optional<bool>> spot_check(layout::BlobId id, layout::DeviceId device);

  uint64_t rewritten_bytes() const { return rewritten_bytes_; }
  uint64_t verified_bytes() const { return verified_bytes_; }
  uint64_t damaged_shards() const { return damaged_shards_; }

 private:
  class SegmentSource;
  enum class Finding { sound, unread, inconsistent, damaged };  // The worst last.

  Task<Finding> verify(LeasedLayout& leased, std::optional<layout::DeviceId> only, const Setting& setting);
  Task<bool> rewrite(LeasedLayout& leased, Demand demand, const Setting& setting);

  MaintenanceCatalog& catalog_;
  engine::Engine& engine_;
  Arenas& arenas_;
  ReadLeases& leases_;
  Buffers& buffers_;
  const size_t window_;
  std::atomic<uint64_t> rewritten_bytes_ = 0;
  std::atomic<uint64_t> verified_bytes_ = 0;
  std::atomic<uint64_t> damaged_shards_ = 0;
};

}  // namespace crowfly::gateway
