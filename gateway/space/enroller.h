#pragma once

#include <mutex>

#include "gateway/space/device_news.h"
#include "gateway/space/membership.h"
#include "layout/upkeep.h"

namespace crowfly::gateway {

// Adds devices while the gateway serves.
class Enroller {
 public:
  Enroller(Catalog& catalog, Membership& membership, DeviceNews& news, fabric::ConnectOptions connect)
      : catalog_(catalog), membership_(membership), news_(news), connect_(std::move(connect)) {}

  // Any thread may call it. It blocks, and throws Error.
  layout::DeviceId add(const layout::AddDeviceRequest& request);

 private:
  DeviceRecord label(const ClusterRecord& cluster, const std::vector<fabric::Address>& addresses, bool overwrite);

  Catalog& catalog_;
  Membership& membership_;
  DeviceNews& news_;
  const fabric::ConnectOptions connect_;
  std::mutex mutex_;
};

}  // namespace crowfly::gateway
