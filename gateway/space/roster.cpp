#include "gateway/space/roster.h"

#include <algorithm>

namespace crowfly::gateway {

layout::DeviceList Roster::own() const {
  const std::lock_guard lock(mutex_);
  return own_;
}

layout::DeviceList Roster::for_clients() const {
  const std::lock_guard lock(mutex_);
  return for_clients_;
}

void Roster::put(const layout::Device& device) {
  const std::lock_guard lock(mutex_);
  for (std::vector<layout::Device>* devices : {&own_.devices, &for_clients_.devices}) {
    const auto known = std::ranges::find(*devices, device.id, &layout::Device::id);
    (known == devices->end() ? devices->emplace_back() : *known) = device;
  }
}

void Roster::note_health(layout::DeviceId device, fabric::Health health) {
  const std::lock_guard lock(mutex_);
  health_[device] = std::move(health);
}

fabric::Health Roster::health(layout::DeviceId device) const {
  const std::lock_guard lock(mutex_);
  const auto found = health_.find(device);
  return found == health_.end() ? fabric::Health() : found->second;
}

}  // namespace crowfly::gateway
