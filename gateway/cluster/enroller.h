#pragma once

#include <mutex>

#include "gateway/catalog/catalog.h"
#include "gateway/cluster/device_events.h"
#include "gateway/cluster/membership.h"
#include "protocol/admin/upkeep.h"

namespace crowfly::gateway {

// Adds devices while the gateway serves.
class Enroller {
 public:
  Enroller(ClusterCatalog& catalog, Membership& membership, DeviceEvents& device_events, fabric::ConnectOptions connect)
      : catalog_(catalog), membership_(membership), device_events_(device_events), connect_(std::move(connect)) {}

  // Any thread may call it. It blocks, and throws Error.
  layout::DeviceId add(const AddDeviceRequest& request);

 private:
  DeviceRecord label(const ClusterRecord& cluster, const std::vector<fabric::Address>& addresses, bool overwrite);

  ClusterCatalog& catalog_;
  Membership& membership_;
  DeviceEvents& device_events_;
  const fabric::ConnectOptions connect_;
  std::mutex mutex_;
};

}  // namespace crowfly::gateway
