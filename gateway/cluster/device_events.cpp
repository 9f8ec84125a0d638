#include "gateway/cluster/device_events.h"

#include <algorithm>

namespace crowfly::gateway {

// Each gateway keeps the paths that it was given.
void DeviceEvents::announce(const DeviceRecord& device) {
  const std::lock_guard lock(mutex_);
  const protocol::DeviceList list = registry_.own();
  const auto known = std::ranges::find(list.devices, device.id, &protocol::Device::id);
  if (known != list.devices.end() && known->paths.empty() == device.paths.empty()) return;

  protocol::Device changed{device.id, device.jbof, device.blocks, device.paths};
  registry_.put(changed);
  changed.trusts_address = registry_.trusts_address(device.jbof);
  listeners_.on_device(changed);
}

// One that overlaps a newer may announce what is stale. It then leaves its own version, so the next call corrects that.
Task<> DeviceEvents::catch_up() {
  if (is_caught_up()) co_return;
  const uint64_t access_version = access_.version().value_or(0);
  const ClusterRecord cluster = co_await cluster_.cluster();
  for (const DeviceRecord& device : cluster.devices) announce(device);
  listeners_.on_cluster(cluster);
  access_version_ = access_version;
}

}  // namespace crowfly::gateway
