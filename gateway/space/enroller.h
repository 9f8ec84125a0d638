#pragma once

#include <mutex>

#include "gateway/space/fencer.h"
#include "gateway/space/roster.h"
#include "sdk/engine/engine.h"

namespace crowfly::gateway {

// Adds devices while the gateway serves.
class Enroller {
 public:
  Enroller(Catalog& catalog, Roster& roster, engine::Engine& engine, Fencer& fencer, fabric::ConnectOptions connect)
      : catalog_(catalog), roster_(roster), engine_(engine), fencer_(fencer), connect_(std::move(connect)) {}

  // Any thread may call it. It blocks, and throws Error.
  layout::DeviceId add(const layout::AddDeviceRequest& request);

 private:
  DeviceRecord label(const ClusterRecord& cluster, const std::vector<fabric::Address>& addresses, bool overwrite);
  void tell_of(const DeviceRecord& record);

  Catalog& catalog_;
  Roster& roster_;
  engine::Engine& engine_;
  Fencer& fencer_;
  const fabric::ConnectOptions connect_;
  std::mutex mutex_;
};

}  // namespace crowfly::gateway
