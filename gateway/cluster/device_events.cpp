#include "gateway/cluster/device_events.h"

namespace crowfly::gateway {

// Each gateway keeps the paths that it was given.
void DeviceEvents::announce(const DeviceRecord& device) {
  const std::lock_guard lock(mutex_);
  const protocol::DeviceList list = registry_.own();
  const auto known = std::ranges::find(list.devices, device.id, &protocol::Device::id);
  if (known != list.devices.end() && known->paths.empty() == device.paths.empty()) return;

  registry_.put({device.id, device.jbof, device.blocks, device.paths});
  engine_.set_devices(registry_.own());
  protocol::Device fenced{device.id, device.jbof, device.blocks};
  fenced.trusts_address = registry_.trusts_address(device.jbof);
  for (const std::string& path : device.paths) fencer_.add_path({list.cluster.id, fenced, path, false, host_nqn_});
}

Task<> DeviceEvents::catch_up() {
  if (is_caught_up()) co_return;
  const uint64_t access_version = catalog_.access.version().value_or(0);
  const ClusterRecord cluster = co_await catalog_.cluster.cluster();
  for (const DeviceRecord& device : cluster.devices) announce(device);
  arenas_.learn_of(cluster);
  access_version_ = access_version;
}

}  // namespace crowfly::gateway
