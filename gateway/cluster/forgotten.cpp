#include "gateway/cluster/forgotten.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <filesystem>
#include <future>

#include "gateway/cluster/labelled_target.h"

namespace crowfly::gateway {
namespace {

using layout::DeviceId;

bool is_file(const fabric::Address& address) { return address.transport == fabric::Transport::block; }

std::optional<DeviceId> device_at(const std::map<std::string, DeviceId>& paths, const fabric::Address& address) {
  const auto found = paths.find(address.url());
  return found == paths.end() ? std::nullopt : std::optional(found->second);
}

struct Visit {
  std::optional<DeviceId> left_out;  // The device on whose account it is passed over.
  bool is_out_of_reach = false;      // On standby, or only discovered and down.
};

Visit visit(const ClusterRecord& cluster, const FormerDevices& former, const DeviceScanOptions& options,
            const fabric::Address& address) {
  const std::optional<DeviceId> forgotten = device_at(former.forgotten_paths, address);
  const std::optional<DeviceId> either = forgotten ? forgotten : device_at(former.abandoned_paths, address);
  if (is_forgotten_file(former, address, options.overwrite_devices)) return {forgotten};
  try {
    LabelledTarget target(address, options.connect);
    const std::optional<layout::Label> label = target.label();
    if (has_forgotten_label(cluster, former, label)) return {label->device};
    if (label && label->cluster == cluster.state.id) return {};
    if (forgotten && is_file(address) && target.is_blank()) return {};  // `admin add` takes no files.
    return {forgotten};
  } catch (const fabric::Standby&) {
    return {either, true};
  } catch (const std::runtime_error&) {
    return {either, std::ranges::count(options.targets.named, address.url(), &fabric::Address::url) == 0};
  }
}

}  // namespace

bool is_forgotten_file(const FormerDevices& former, const fabric::Address& address, bool overwrite_devices) {
  return is_file(address) && former.forgotten_paths.contains(address.url()) &&
         !(overwrite_devices && std::filesystem::exists(address.file));
}

bool has_forgotten_label(const ClusterRecord& cluster, const FormerDevices& former,
                         const std::optional<layout::Label>& label) {
  return label && label->cluster == cluster.state.id && former.forgotten.contains(label->device);
}

void pass_over_forgotten(const ClusterRecord& cluster, const FormerDevices& former, DeviceScanOptions& options) {
  if (former.forgotten.empty() && former.abandoned_paths.empty()) return;
  std::set<std::string> seen;
  for (const DeviceRecord& device : cluster.devices) seen.insert(device.paths.begin(), device.paths.end());
  // All at once, so that those that are down cost one timeout between them.
  std::vector<std::pair<fabric::Address, std::future<Visit>>> visits;
  for (const fabric::Address& path : options.targets.paths) {
    if (!seen.insert(path.url()).second) continue;
    visits.emplace_back(path, std::async(std::launch::async, [&] { return visit(cluster, former, options, path); }));
  }

  std::vector<fabric::Address> passed;
  std::vector<fabric::Address> out_of_reach;
  for (auto& [path, running] : visits) {
    const Visit found = running.get();
    if (found.is_out_of_reach) out_of_reach.push_back(path);
    if (!found.left_out) continue;
    passed.push_back(path);
    if (!former.forgotten.contains(*found.left_out)) {
      spdlog::warn("passing over {}, which is down and was abandoned device {}", path.url(), number(*found.left_out));
      continue;
    }
    spdlog::warn("passing over {}, since device {} was forgotten. To use it again, {}", path.url(),
                 number(*found.left_out),
                 is_file(path) ? "make it blank and start once with --overwrite-devices" : "run crowfly admin add");
  }
  // Such a path has no label to show, and goes by its twin's.
  for (const fabric::Address& path : out_of_reach) {
    if (std::ranges::any_of(passed, [&](const auto& one) { return one.is_twin_of(path); })) passed.push_back(path);
  }
  std::erase_if(options.targets.paths,
                [&](const auto& path) { return std::ranges::count(passed, path.url(), &fabric::Address::url) > 0; });
}

}  // namespace crowfly::gateway
