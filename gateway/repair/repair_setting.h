#pragma once

#include <functional>
#include <map>
#include <set>

#include "gateway/catalog/records.h"
#include "gateway/repair/rebalancer.h"
#include "sdk/engine/share.h"

namespace crowfly::gateway {

// The state of the devices that a batch of repairs works in, and what it may do. For one thread.
struct RepairSetting {
  struct Place {
    layout::Pool pool;
    layout::Scheme fallback;  // For a blob whose own scheme needs more devices than the pool has left.
  };

  // Less what the batch has placed so far.
  struct Room {
    // A rebuild leaves a tenth of each device to clients. A new device stands in for the lost one, however full it was.
    bool takes_rebuilt(uint64_t more) const { return free_blocks >= more + (is_new ? 0 : blocks / 10); }

    uint64_t blocks = 0;
    uint64_t free_blocks = 0;
    bool is_new = false;
  };

  RepairSetting(const ClusterRecord& cluster, std::set<layout::DeviceId> lost, const engine::Share& its_share);

  // The devices that could take a shard beside the segment's others, up or not, the emptiest first.
  std::vector<layout::DeviceId> places_for(const layout::Segment& segment, size_t shard, PoolId pool,
                                           const layout::Scheme& scheme) const;
  void note_placed(const layout::Extent& extent);

  std::map<PoolId, Place> places;
  std::map<layout::DeviceId, Room> rooms;
  engine::Share share;
  std::set<layout::DeviceId> down;
  std::set<layout::DeviceId> given_up;  // Down for so long that their shards are to be made again.
  // Told before so many bytes are read. It may block, or throw to stop the work.
  std::function<void(uint64_t bytes)> pace = [](uint64_t) {};
  uint64_t most_bytes = UINT64_MAX;  // A larger blob is left alone.
  int most_margin = INT32_MAX;       // So is a segment that could lose more devices than this.
  Claimant claimant = Claimant::client;
  Rebalancer* rebalancer = nullptr;  // It may have sound segments moved.
  // Verifying reads only the shards there, unless the blob is suspect for another reason.
  std::optional<layout::DeviceId> unverified_device;
};

}  // namespace crowfly::gateway
