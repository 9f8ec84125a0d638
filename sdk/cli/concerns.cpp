#include "sdk/cli/concerns.h"

#include <fmt/format.h>

#include <algorithm>

#include "sdk/cli/format.h"

namespace crowfly::cli {
namespace {

struct Space {
  explicit Space(const ClusterStatus& status) {
    for (const DeviceStatus& device : status.devices) {
      if (device.draining) continue;
      // What is reserved is mostly the gateway's, for writes to come.
      free += device.free_bytes + device.reserved_bytes;
      used += device.live_bytes + device.retired_bytes + device.quarantined_bytes;
    }
  }

  uint64_t percent_used() const {
    return used == 0 ? 0 : static_cast<uint64_t>(100 * static_cast<double>(used) / static_cast<double>(used + free));
  }

  uint64_t free = 0;
  uint64_t used = 0;
};

}  // namespace

std::vector<std::string> concerns(const ClusterStatus& status) {
  std::vector<std::string> found;
  const auto note = [&found](bool applies, std::string text) {
    if (applies) found.push_back(std::move(text));
  };
  const auto note_devices = [&](const char* state, bool (*is_so)(const DeviceStatus&)) {
    std::vector<uint32_t> ids;
    for (const DeviceStatus& device : status.devices) {
      if (is_so(device)) ids.push_back(device.id);
    }
    note(!ids.empty(), fmt::format("device{} {} {}", ids.size() == 1 ? "" : "s", fmt::join(ids, ", "), state));
  };
  note(status.repair.unreadable_blobs > 0, "objects are lost");
  const auto is_silent = [](const GatewayStatus& gateway) { return gateway.silent_for > std::chrono::seconds(5); };
  note(std::ranges::any_of(status.gateways, is_silent), "a gateway is down, or cannot write to the database");
  note(status.catalog_failed_sync || status.awaits_writers || status.awaits_leases, "nothing can be stored");
  note_devices("down", [](const DeviceStatus& device) { return !device.reachable; });
  note_devices("failing writes", [](const DeviceStatus& device) { return device.failing_writes; });
  note_devices("slow", [](const DeviceStatus& device) { return device.slow; });
  note_devices("worn", [](const DeviceStatus& device) { return device.percent_worn >= 90U; });
  note(Space(status).percent_used() >= 90, "nearly full");
  note(!status.snapshot.trouble.empty(), "snapshots fail");
  note(!status.repair.trouble.empty(), "repair is held up");
  return found;
}

std::string space_text(const ClusterStatus& status) {
  const Space space(status);
  return fmt::format("{}% used; {} of {} left, before redundancy", space.percent_used(), size_text(space.free),
                     size_text(space.used + space.free));
}

}  // namespace crowfly::cli
