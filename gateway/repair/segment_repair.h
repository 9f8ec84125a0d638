#pragma once

#include "gateway/blobs/buffers.h"
#include "gateway/catalog/maintenance/maintenance_catalog.h"
#include "gateway/repair/repair_setting.h"
#include "gateway/repair/shard_writer.h"

namespace crowfly::gateway {

// What a segment's lost shards wait for.
enum class Lack { nothing, room, device };

// Brings one segment back to its scheme, and swaps the result in. It writes only the shards that are lost, damaged or
// in the wrong place. It writes the whole segment where that cannot do: for more parity, for a drain that leaves too
// few devices for its width, or where free space is in pieces too short for a shard.
class SegmentRepair {
 public:
  struct Parts {
    MaintenanceCatalog& catalog;
    Arenas& arenas;
    Buffers& buffers;
    size_t window;
    std::atomic<uint64_t>& written_bytes;
  };

  struct Need {
    PoolId pool{};
    layout::Scheme scheme;
    std::set<layout::DeviceId> damaged;
    std::set<layout::DeviceId> shunned;  // By the rebalancer, which moves the segment off these.
  };

  struct Outcome {
    bool is_overtaken = false;  // The blob changed first.
    std::set<layout::DeviceId> left_devices;
    Lack lack = Lack::nothing;
  };

  // `reader` reads the segment, perhaps without its parity.
  SegmentRepair(const Parts& parts, const SegmentReader& reader, const layout::Segment& segment, Need need,
                RepairSetting& setting);

  Task<Outcome> run();  // Throws Unreadable, or what a write throws.

 private:
  layout::DeviceId holder(size_t shard) const { return segment_.shards[shard].extent.device; }
  bool is_lost(size_t shard) const { return setting_.given_up.contains(holder(shard)); }
  bool is_outside(size_t shard) const;  // Its device is draining.
  bool are_the_others_in_order() const;
  void require_readable() const;
  Lack lack_of_place() const { return is_place_full_ && !is_place_down_ ? Lack::room : Lack::device; }

  Task<> place_shards();
  Task<bool> move_shards();
  Task<> give_back();
  Task<Outcome> rewrite_or_wait();
  Task<bool> rewrite(Demand demand, size_t least_width);
  Task<bool> swap_in(NewBlob replacement);

  const Parts& parts_;
  const SegmentReader& reader_;
  const layout::Segment& segment_;
  const Need need_;
  RepairSetting& setting_;
  const layout::Pool& pool_;
  std::vector<size_t> unplaced_;
  ShardPlaces placed_;
  bool is_place_down_ = false;  // A device that could take one of the unplaced may soon be back.
  bool is_place_full_ = false;
};

}  // namespace crowfly::gateway
