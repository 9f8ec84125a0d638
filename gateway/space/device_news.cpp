#include "gateway/space/device_news.h"

namespace crowfly::gateway {

// Each gateway keeps the paths that it was given.
void DeviceNews::tell_of(const DeviceRecord& device) {
  const std::lock_guard lock(mutex_);
  const layout::DeviceList list = roster_.own();
  const auto known = std::ranges::find(list.devices, device.id, &layout::Device::id);
  if (known != list.devices.end() && known->paths.empty() == device.paths.empty()) return;

  roster_.put({device.id, device.jbof, device.blocks, device.paths});
  engine_.set_devices(roster_.own());
  layout::Device fenced{device.id, device.jbof, device.blocks};
  fenced.trusts_address = roster_.trusts_address(device.jbof);
  for (const std::string& path : device.paths) fencer_.add_path({list.cluster.id, fenced, path, false, host_nqn_});
}

Task<> DeviceNews::catch_up() {
  if (is_caught_up()) co_return;
  const uint64_t era = catalog_.access_era().value_or(0);
  const ClusterRecord cluster = co_await catalog_.cluster();
  for (const DeviceRecord& device : cluster.devices) tell_of(device);
  arenas_.learn_of(cluster);
  era_ = era;
}

}  // namespace crowfly::gateway
