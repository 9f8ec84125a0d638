#include "gateway/admin/status.h"

#include <algorithm>

#include "gateway/http/target.h"
#include "gateway/space/arenas.h"

namespace crowfly::gateway {

Task<layout::Status> gather_status(Catalog& catalog, engine::Engine& engine, const Metrics& metrics,
                                   const layout::DeviceList& devices, std::chrono::milliseconds lease) {
  std::vector<Future<std::shared_ptr<engine::Channel>>> probes;
  probes.reserve(devices.devices.size());
  for (const layout::Device& device : devices.devices) probes.push_back(open_channel(engine, device.id));

  layout::Status status = co_await catalog.usage();
  status.release = CROWFLY_VERSION;
  status.cluster = devices.cluster;
  status.lease = lease;
  status.redundancy = status.schemes.at(0).scheme;
  status.requests = metrics.requests();
  status.payload_bytes = metrics.payload_bytes();
  for (layout::DeviceStatus& device : status.devices) {
    const size_t i =
        std::ranges::find(devices.devices, device.device.id, &layout::Device::id) - devices.devices.begin();
    device.device = devices.devices.at(i);
    try {
      co_await probes[i];
      device.reachable = true;
    } catch (const engine::Error& error) {
      device.trouble = http::as_text(error.what());
    }
  }
  co_return status;
}

}  // namespace crowfly::gateway
