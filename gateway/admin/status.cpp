#include "gateway/admin/status.h"

#include <algorithm>

#include "gateway/http/target.h"
#include "gateway/space/arenas.h"

namespace crowfly::gateway {

Task<layout::Status> gather_status(Catalog& catalog, engine::Engine& engine, const Metrics& metrics,
                                   const Roster& roster, std::chrono::milliseconds lease) {
  layout::Status status = co_await catalog.usage();
  const layout::DeviceList devices = roster.for_clients();  // Which has a device before the catalog does.
  std::vector<Future<std::shared_ptr<engine::Channel>>> probes;
  probes.reserve(status.devices.size());
  for (const layout::DeviceStatus& device : status.devices) probes.push_back(open_channel(engine, device.device.id));

  status.release = CROWFLY_VERSION;
  status.cluster = devices.cluster;
  status.lease = lease;
  status.redundancy = status.schemes.at(0).scheme;
  status.requests = metrics.requests();
  status.payload_bytes = metrics.payload_bytes();
  for (size_t i = 0; i < probes.size(); ++i) {
    layout::DeviceStatus& device = status.devices[i];
    device.device = *std::ranges::find(devices.devices, device.device.id, &layout::Device::id);
    const fabric::Health health = roster.health(device.device.id);
    device.model = http::as_text(health.model);
    device.serial = http::as_text(health.serial);
    device.has_smart_log = health.percent_worn.has_value();
    device.percent_worn = health.percent_worn.value_or(0);
    device.media_errors = health.media_errors.value_or(0);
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
