#include "gateway/admin/status.h"

#include <algorithm>

#include "gateway/backup/snapshotter.h"
#include "gateway/http/target.h"
#include "gateway/space/arenas.h"
#include "gateway/store/repairer.h"

namespace crowfly::gateway {

Task<layout::Status> Vitals::at_a_glance() const {
  layout::Status status = co_await catalog.usage();
  const layout::DeviceList devices = roster.for_clients();
  // Another gateway may have only just added one.
  std::erase_if(status.devices, [&](const layout::DeviceStatus& one) {
    return std::ranges::count(devices.devices, one.device.id, &layout::Device::id) == 0;
  });
  for (layout::GatewayStatus& gateway : status.gateways) gateway.name = http::as_text(gateway.name);
  status.database = http::as_text(status.database);
  status.release = CROWFLY_VERSION;
  status.cluster = devices.cluster;
  status.lease = lease;
  status.redundancy = status.schemes.at(0).scheme;
  status.requests = metrics.requests();
  status.payload_bytes = metrics.payload_bytes();
  const std::set<layout::DeviceId> lost = arenas.lost_devices();
  const std::set<layout::DeviceId> failing = arenas.failing_devices();
  const std::set<layout::DeviceId> slow = arenas.slow_devices();
  for (layout::DeviceStatus& device : status.devices) {
    const layout::DeviceId id = device.device.id;
    device.device = *std::ranges::find(devices.devices, id, &layout::Device::id);
    device.device.host_nqn.clear();
    const fabric::Health health = roster.health(id);
    device.model = http::as_text(health.model);
    device.serial = http::as_text(health.serial);
    device.has_smart_log = health.percent_worn.has_value();
    device.percent_worn = health.percent_worn.value_or(0);
    device.media_errors = health.media_errors.value_or(0);
    device.reachable = !lost.contains(id);
    device.failing_writes = failing.contains(id);
    device.slow = slow.contains(id);
  }
  repairer.describe(status);
  co_await snapshotter.describe(status);
  status.snapshot.trouble = http::as_text(status.snapshot.trouble);
  status.repair.trouble = http::as_text(status.repair.trouble);
  co_return status;
}

Task<layout::Status> Vitals::afresh() const {
  layout::Status status = co_await at_a_glance();
  std::vector<Future<std::shared_ptr<engine::Channel>>> probes;
  probes.reserve(status.devices.size());
  for (const layout::DeviceStatus& device : status.devices) probes.push_back(open_channel(engine, device.device.id));
  for (size_t i = 0; i < probes.size(); ++i) {
    layout::DeviceStatus& device = status.devices[i];
    try {
      co_await probes[i];
      device.reachable = true;
      device.down_for_s = 0;
    } catch (const engine::Error& error) {
      device.reachable = false;
      device.trouble = http::as_text(error.what());
    }
  }
  co_return status;
}

// It needs no key, so it reads only the cluster's few rows.
Task<std::string> Vitals::unreadiness() const {
  if (catalog.has_failed_to_sync()) co_return "the catalog's disk failed a sync";
  try {
    if (catalog.is_shared()) co_await catalog.refresh();  // Which is the first to notice a database that hangs.
    const ClusterRecord cluster = co_await catalog.cluster();
    const std::set<layout::DeviceId> lost = arenas.lost_devices();
    const auto is_lost = [&lost](const DeviceRecord& device) { return lost.contains(device.id); };
    co_return std::ranges::all_of(cluster.devices, is_lost) ? "no device can be reached" : "";
  } catch (const Error&) {
    co_return "the catalog cannot be read";
  }
}

}  // namespace crowfly::gateway
