#include <fmt/format.h>

#include <algorithm>

#include "sdk/cli/commands.h"
#include "sdk/cli/format.h"
#include "sdk/cli/location.h"

namespace crowfly::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

void append(std::vector<std::string>& lines, const Rows& rows) {
  for (std::string& line : table(rows)) lines.push_back(std::move(line));
}

std::string role_of(const Extent& extent) {
  if (extent.shards == 1 && extent.parity > 0) return fmt::format("copy {}/{}", extent.shard + 1, extent.parity + 1);
  if (extent.shard < extent.shards) return fmt::format("{}/{}", extent.shard + 1, extent.shards);
  return fmt::format("parity {}/{}", extent.shard - extent.shards + 1, extent.parity);
}

std::string state_of(const DeviceStatus& device) {
  const char* movement = device.filling ? ",filling" : "";
  const char* up = device.slow ? "slow" : "up";
  return std::string(device.reachable ? up : "down") + (device.unverified ? ",unverified" : "") +
         (device.draining ? ",draining" : movement);
}

std::string space_text(const ClusterStatus& status) {
  uint64_t free = 0;
  uint64_t used = 0;
  for (const DeviceStatus& device : status.devices) {
    if (device.draining) continue;
    free += device.spare_bytes();
    used += device.all_bytes() - device.spare_bytes();
  }
  const double share = used == 0 ? 0 : static_cast<double>(used) / static_cast<double>(used + free);
  return fmt::format("{}% used; {} of {} left, before redundancy", static_cast<int>(100 * share), size_text(free),
                     size_text(used + free));
}

std::string pool_line(const PoolSpace& pool) {
  std::string line =
      fmt::format("pool        {} has room for {} of objects", pool.name, size_text(pool.writable_bytes));
  if (pool.cached_bytes > 0) line += fmt::format("; caches hold {}, and give way", size_text(pool.cached_bytes));
  if (pool.rebuild_shortfall_bytes > 0) {
    line += fmt::format("; to fit a rebuild, delete {} or add devices", size_text(pool.rebuild_shortfall_bytes));
  }
  return line;
}

Rows health_rows(const std::vector<DeviceStatus>& devices) {
  Rows rows;
  for (const DeviceStatus& device : devices) {
    if (device.serial.empty() && device.model.empty()) continue;
    if (rows.empty()) rows.push_back({"DEVICE", "SERIAL", "WORN", "MEDIA ERRORS", "MODEL"});
    rows.push_back({std::to_string(device.id), device.serial,
                    device.percent_worn ? fmt::format("{}%", *device.percent_worn) : "-",
                    device.media_errors ? std::to_string(*device.media_errors) : "-", device.model});
  }
  return rows;
}

}  // namespace

void show_layout(const Client& client, Console& console, const std::string& url, const std::string& version_id) {
  const Location object = Location::parse_object(url);
  const ObjectLayout layout = client.layout({.bucket = object.bucket, .key = object.key, .version_id = version_id});
  Rows rows{{"OFFSET", "LENGTH", "SHARD", "DEVICE", "SUBSYSTEM", "NAMESPACE", "BLOCKS", "ADDRESS"}};
  std::vector<Record> extents;
  for (const Extent& extent : layout.extents) {
    const std::string address = extent.path.substr(0, extent.path.find('/', extent.path.find("//") + 2));
    rows.push_back({std::to_string(extent.object_offset), std::to_string(extent.length), role_of(extent),
                    std::to_string(extent.device), extent.subsystem, std::to_string(extent.namespace_id),
                    fmt::format("{}-{}", extent.first_block, extent.first_block + extent.blocks - 1), address});
    Record& record = extents.emplace_back();
    record.count("object_offset", extent.object_offset).count("length", extent.length);
    record.count("shard", extent.shard).count("shards", extent.shards).count("parity", extent.parity);
    record.count("device", extent.device).text("jbof", extent.jbof).text("subsystem", extent.subsystem);
    record.count("namespace", extent.namespace_id).text("path", extent.path);
    record.count("first_block", extent.first_block).count("blocks", extent.blocks);
  }
  std::vector<std::string> lines{fmt::format("{}: {} bytes in {} extent{} of 4 KiB blocks", url, layout.size,
                                             extents.size(), extents.size() == 1 ? "" : "s")};
  if (!extents.empty()) append(lines, rows);
  Record record;
  record.count("size", layout.size).text("etag", layout.etag).text_if_any("version_id", layout.version_id);
  record.records("extents", extents);
  console.answer(lines, record.record("layout", Record::parse(layout.json)));
}

void show_status(const Client& client, Console& console) {
  const ClusterStatus status = client.status();
  std::vector<std::string> lines{status.health == "ok" ? "health      ok" : "health      ATTENTION: " + status.health,
                                 "space       " + space_text(status),
                                 fmt::format("cluster     {}, epoch {}", status.cluster, status.epoch),
                                 fmt::format("gateway     release {}, lease {:g} s", status.release,
                                             std::chrono::duration<double>(status.lease).count()),
                                 "redundancy  " + redundancy_text(status.schemes.at(0)),
                                 fmt::format("stored      buckets {}, objects {}, {}", status.buckets, status.objects,
                                             size_text(status.object_bytes)),
                                 fmt::format("served      requests {}, {} of object bytes through the gateway",
                                             status.requests, size_text(status.payload_bytes))};
  std::ranges::transform(status.pools, std::back_inserter(lines), pool_line);
  if (!status.catalog_damage.empty()) lines.push_back("DAMAGED     " + status.catalog_damage);
  for (const RedundancyStatus& own : status.schemes) {
    if (!own.bucket.empty()) lines.push_back(fmt::format("bucket      {} has {}", own.bucket, redundancy_text(own)));
  }
  std::ranges::move(repair_lines(status.repair), std::back_inserter(lines));
  std::ranges::move(catalog_lines(status), std::back_inserter(lines));
  lines.emplace_back();
  Rows rows{{"DEVICE", "JBOF", "STATE", "FREE", "RESERVED", "LIVE", "RETIRED", "QUARANTINED", "PATH"}};
  for (const DeviceStatus& device : status.devices) {
    rows.push_back({std::to_string(device.id), device.jbof, state_of(device), size_text(device.free_bytes),
                    size_text(device.reserved_bytes), size_text(device.live_bytes), size_text(device.retired_bytes),
                    size_text(device.quarantined_bytes), device.paths.empty() ? "" : device.paths.front()});
  }
  append(lines, rows);
  if (const Rows health = health_rows(status.devices); !health.empty()) {
    lines.emplace_back();
    append(lines, health);
  }
  for (const DeviceStatus& device : status.devices) {
    if (!device.trouble.empty())
      lines.push_back(
          fmt::format("device {} is down: {} (for {} s)", device.id, device.trouble, device.down_for.count()));
    if (device.unverified) {
      lines.push_back(fmt::format(
          "device {} may have lost writes; repair is verifying all that it holds, and the log says why", device.id));
    }
    if (!device.flush_risk.empty()) lines.push_back(fmt::format("device {}: {}", device.id, device.flush_risk));
    if (device.failing_writes) {
      lines.push_back(
          fmt::format("device {} failed a write in the last minute; if a file failed a sync, mend its disk and restart",
                      device.id));
    }
  }
  console.answer(lines, Record::parse(status.json));
}

}  // namespace crowfly::cli
