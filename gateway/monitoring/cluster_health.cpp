#include "gateway/monitoring/cluster_health.h"

#include <fmt/format.h>

#include <algorithm>

#include "gateway/monitoring/warnings.h"
#include "gateway/recovery/journal_writer.h"
#include "gateway/recovery/snapshotter.h"
#include "gateway/repair/repairer.h"
#include "gateway/repair/rollback_detector.h"
#include "gateway/space/arenas.h"
#include "platform/text.h"

namespace crowfly::gateway {

Task<ClusterStatus> ClusterHealth::cached_status() const { return despite_damage(gather({})); }

Task<ClusterStatus> ClusterHealth::fresh_status() const { return despite_damage(probe_and_gather()); }

// It is most needed when the catalog cannot be read.
Task<ClusterStatus> ClusterHealth::despite_damage(Task<ClusterStatus> gathering) const {
  ClusterStatus status;
  try {
    status = co_await gathering;
  } catch (const Error&) {
    if (catalog.damage().empty()) throw;
  }
  status.release = CROWFLY_VERSION;
  const protocol::ClusterState cluster = registry.cluster();
  status.cluster = cluster.id.hex();
  status.epoch = cluster.epoch;
  status.lease = lease;
  status.requests = metrics.requests();
  status.payload_bytes = metrics.payload_bytes();
  status.catalog_damage = catalog.damage();
  std::vector<std::string> found = warnings(status);
  if (term_lease.is_refusing()) found.emplace_back("even reads are refused, as too few devices answer");
  status.health = found.empty() ? "ok" : fmt::format("{}", fmt::join(found, "; "));
  co_return status;
}

Task<ClusterStatus> ClusterHealth::gather(std::map<layout::DeviceId, std::string> probed) const {
  ClusterStatus status = co_await catalog.cluster.usage();
  const protocol::DeviceList devices = registry.for_clients();
  // Another gateway may have only just added one.
  std::erase_if(status.devices, [&](const DeviceStatus& one) {
    return std::ranges::count(devices.devices, layout::DeviceId{one.id}, &protocol::Device::id) == 0;
  });
  for (GatewayStatus& gateway : status.gateways) gateway.name = platform::as_text(gateway.name);
  status.database = platform::as_text(status.database);
  status.redundancy = status.schemes.at(0).scheme;
  const std::set<layout::DeviceId> lost = arenas.lost_devices();
  const std::set<layout::DeviceId> dead = arenas.dead_devices();
  const std::set<layout::DeviceId> failing = arenas.failing_devices();
  const std::set<layout::DeviceId> slow = arenas.slow_devices();
  for (DeviceStatus& device : status.devices) {
    const layout::DeviceId id{device.id};
    const protocol::Device& listed = *std::ranges::find(devices.devices, id, &protocol::Device::id);
    device.jbof = listed.jbof;
    device.blocks = listed.blocks;
    device.paths = listed.paths;
    device.trusts_flush = listed.trusts_flush;
    device.trusts_address = listed.trusts_address;
    const fabric::Health health = registry.health(id);
    device.model = platform::as_text(health.model);
    device.serial = platform::as_text(health.serial);
    device.flush_risk = platform::as_text(health.flush_risk);
    device.percent_worn = health.percent_worn;
    device.media_errors = health.media_errors;
    if (dead.contains(id)) probed[id] = "it has stopped answering, or fails its reads";
    device.reachable = probed.contains(id) ? probed[id].empty() : !lost.contains(id);
    device.trouble = platform::as_text(probed[id]);
    device.failing_writes = failing.contains(id);
    device.slow = slow.contains(id);
  }
  repairer.describe(status);
  co_await snapshotter.describe(status);
  status.snapshot.trouble = platform::as_text(status.snapshot.trouble);
  if (const std::string trouble = journal.trouble(); !trouble.empty()) {
    status.journal.failing = true;
    status.journal.trouble = platform::as_text(trouble);
  }
  if (journal.has_outside_devices()) status.journal.key_trouble = key_trouble;
  status.repair.trouble = platform::as_text(status.repair.trouble);
  const ClusterRecord cluster = co_await catalog.cluster.cluster();
  const CachedByPool cached = co_await catalog.caches.survey();
  status.pools = space_of_pools(cluster, status, cached, arenas.shortages().refusing_pools());
  co_return status;
}

Task<ClusterStatus> ClusterHealth::probe_and_gather() const {
  const ClusterRecord cluster = co_await catalog.cluster.cluster();
  const std::set<layout::DeviceId> dead = arenas.dead_devices();
  std::map<layout::DeviceId, std::string> probed;
  std::map<layout::DeviceId, Future<std::shared_ptr<engine::Channel>>> probes;
  for (const DeviceRecord& device : cluster.devices) {
    if (!dead.contains(device.id)) probes.emplace(device.id, open_channel(engine, device.id));
  }
  RollbackDetector::Channels channels;
  for (auto& [device, probe] : probes) {
    try {
      std::shared_ptr<engine::Channel> channel = co_await probe;
      channels[device] = std::move(channel);
      probed[device] = "";
    } catch (const engine::Error& error) {
      probed[device] = error.what();
    }
  }
  // So that one which has just come back is not called well before it has been looked at.
  auto checked = rollbacks.await_checks(std::move(channels));
  const std::set<layout::DeviceId> unchecked = co_await checked;
  ClusterStatus status = co_await gather(std::move(probed));
  for (DeviceStatus& one : status.devices)
    one.unverified |= one.reachable && unchecked.contains(layout::DeviceId{one.id});
  co_return status;
}

// It needs no key, so it reads only the cluster's few rows.
Task<std::string> ClusterHealth::unreadiness() const {
  if (!catalog.damage().empty()) co_return "the catalog is damaged";
  if (catalog.has_failed_to_sync()) co_return "the catalog's disk failed a sync";
  try {
    co_await catalog.access.refresh();  // Which is the first to notice a database that hangs.
    const ClusterRecord cluster = co_await catalog.cluster.cluster();
    const std::set<layout::DeviceId> lost = arenas.lost_devices();
    const auto is_lost = [&lost](const DeviceRecord& device) { return lost.contains(device.id); };
    if (std::ranges::all_of(cluster.devices, is_lost)) co_return "no device can be reached";
  } catch (const Error&) {
    co_return "the catalog cannot be read";
  }
  try {
    co_await term_lease.confirm();
    co_return "";
  } catch (const Error&) {
    co_return "too few devices can be reached";
  }
}

}  // namespace crowfly::gateway
