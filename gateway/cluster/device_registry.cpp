#include "gateway/cluster/device_registry.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace crowfly::gateway {

DeviceRegistry::DeviceRegistry(protocol::DeviceList own, protocol::DeviceList for_clients, TrustedJbofs trusted)
    : cluster_(own.cluster), trusted_(std::move(trusted)), own_(std::move(own)), for_clients_(std::move(for_clients)) {
  for (const auto& [flag, jbofs] : {std::pair("flush", &trusted_.flush), std::pair("address", &trusted_.address)}) {
    for (const std::string& jbof : *jbofs) {
      if (std::ranges::count(own_.devices, jbof, &protocol::Device::jbof) > 0) continue;
      spdlog::warn("--trust-{} {} names no JBOF that has a device; crowfly admin status gives their names", flag, jbof);
    }
  }
}

protocol::DeviceList DeviceRegistry::own() const {
  const std::lock_guard lock(mutex_);
  return own_;
}

protocol::DeviceList DeviceRegistry::for_clients() const {
  const std::lock_guard lock(mutex_);
  protocol::DeviceList list = for_clients_;
  for (protocol::Device& device : list.devices) {
    device.trusts_flush = trusted_.flush.contains(device.jbof);
    device.trusts_address = trusts_address(device.jbof);
  }
  return list;
}

void DeviceRegistry::put(const protocol::Device& device) {
  const std::lock_guard lock(mutex_);
  for (std::vector<protocol::Device>* devices : {&own_.devices, &for_clients_.devices}) {
    const auto known = std::ranges::find(*devices, device.id, &protocol::Device::id);
    (known == devices->end() ? devices->emplace_back() : *known) = device;
  }
}

void DeviceRegistry::note_health(layout::DeviceId device, fabric::Health health) {
  const std::lock_guard lock(mutex_);
  health_[device] = std::move(health);
}

fabric::Health DeviceRegistry::health(layout::DeviceId device) const {
  const std::lock_guard lock(mutex_);
  const auto found = health_.find(device);
  fabric::Health health = found == health_.end() ? fabric::Health() : found->second;
  const auto known = std::ranges::find(own_.devices, device, &protocol::Device::id);
  if (known != own_.devices.end() && trusted_.flush.contains(known->jbof)) health.flush_risk.clear();
  return health;
}

}  // namespace crowfly::gateway
