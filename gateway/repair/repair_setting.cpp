#include "gateway/repair/repair_setting.h"

#include <algorithm>

namespace crowfly::gateway {

RepairSetting::RepairSetting(const ClusterRecord& cluster, std::set<layout::DeviceId> lost,
                             const engine::Share& its_share)
    : share(its_share), down(std::move(lost)) {
  for (const auto& [id, scheme] : cluster.pools) places.emplace(id, Place{pool_of(cluster.devices, id), scheme});
  for (const DeviceRecord& device : cluster.devices) {
    rooms[device.id] = {device.blocks, cluster.free_blocks.at(device.id), device.is_filling};
  }
}

std::vector<layout::DeviceId> RepairSetting::places_for(const layout::Segment& segment, size_t shard, PoolId pool,
                                                        const layout::Scheme& scheme) const {
  std::vector<layout::DeviceId> devices = places.at(pool).pool.places_for(segment, shard, scheme);
  std::ranges::stable_sort(devices, std::greater(), [this](layout::DeviceId device) {
    const Room& room = rooms.at(device);
    return static_cast<double>(room.free_blocks) / static_cast<double>(room.blocks);
  });
  return devices;
}

void RepairSetting::note_placed(const layout::Extent& extent) {
  const auto room = rooms.find(extent.device);
  if (room != rooms.end()) room->second.free_blocks -= std::min(room->second.free_blocks, extent.blocks);
}

}  // namespace crowfly::gateway
