#include "gateway/cluster/enroller.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "gateway/cluster/device_scan.h"
#include "gateway/cluster/labelled_target.h"
#include "platform/async/loop.h"

namespace crowfly::gateway {
namespace {

constexpr size_t kMaxPaths = 16;

std::vector<fabric::Address> addresses_in(const std::vector<std::string>& paths) {
  if (paths.empty() || paths.size() > kMaxPaths) refuse("give from 1 to {} paths to it", kMaxPaths);
  std::vector<fabric::Address> addresses;
  addresses.reserve(paths.size());
  for (const std::string& path : paths) {
    addresses.push_back(fabric::Address::parse(path));
    if (addresses.back().transport == fabric::Transport::block) refuse("a file is added only at a start, by --target");
  }
  return rdma_first(std::move(addresses));
}

// It keeps its paths, to be drained by them, unless they now lead to the new one.
std::optional<DeviceRecord> replaced_by(const ClusterRecord& cluster, const std::vector<fabric::Address>& addresses,
                                        layout::DeviceId replaces) {
  std::optional<DeviceRecord> replaced;
  for (const DeviceRecord& device : cluster.devices) {
    const auto shared = std::ranges::find_if(
        addresses, [&](const fabric::Address& address) { return std::ranges::count(device.paths, address.url()) > 0; });
    if (device.id == replaces) {
      replaced = device;
      replaced->is_draining = true;
      if (shared != addresses.end()) replaced->paths.clear();
    } else if (shared != addresses.end()) {
      refuse("{0} is a path of device {1}; if that has a new drive, pass --replace {1}", shared->url(),
             number(device.id));
    }
  }
  if (replaces != layout::DeviceId{} && !replaced) refuse("there is no device {} to replace", number(replaces));
  return replaced;
}

void check_is_unused(const ClusterRecord& cluster, LabelledTarget& target, bool overwrite) {
  const auto label = target.label();
  if (label && label->cluster == cluster.state.id) {
    if (std::ranges::count(cluster.devices, label->device, &DeviceRecord::id) == 0) return;  // It was forgotten.
    refuse("{} is device {} already", target.url(), number(label->device));
  }
  if (overwrite || (!label && target.is_blank())) return;
  refuse("{} {}; check the URL, or pass --overwrite to destroy what it holds", target.url(),
         label ? "belongs to another cluster" : "is not blank");
}

}  // namespace

layout::DeviceId Enroller::add(const AddDeviceRequest& request) try {
  const std::vector<fabric::Address> addresses = addresses_in(request.paths);
  const std::lock_guard lock(mutex_);
  const Membership::LabelLock labels(membership_);
  const ClusterRecord cluster = Loop::wait_for([&] { return catalog_.cluster(); });
  const std::optional<DeviceRecord> replaced = replaced_by(cluster, addresses, layout::DeviceId{request.replaces});
  const DeviceRecord record = label(cluster, addresses, request.overwrite);
  // First, since shards go to it as soon as the catalog has it.
  device_events_.announce(record);
  Loop::wait_for([&] { return catalog_.add_device(record, replaced); });
  if (replaced && replaced->paths.empty()) device_events_.announce(*replaced);
  spdlog::info("labelled {} as device {}", record.last_path, number(record.id));
  return record.id;
} catch (const Error&) {
  throw;
} catch (const std::runtime_error& error) {
  throw Error(Code::invalid_request, fmt::format("The device was not added: {}.", error.what()));
}

DeviceRecord Enroller::label(const ClusterRecord& cluster, const std::vector<fabric::Address>& addresses,
                             bool overwrite) {
  std::vector<LabelledTarget> targets;
  targets.reserve(addresses.size());
  std::vector<fabric::Address> standby;
  for (const fabric::Address& address : addresses) {
    try {
      check_is_unused(cluster, targets.emplace_back(address, connect_), overwrite);
    } catch (const fabric::Standby&) {
      standby.push_back(address);
    }
  }
  for (const fabric::Address& spare : standby) {
    const auto is_twin = [&](const LabelledTarget& one) { return spare.is_twin_of(fabric::Address::parse(one.url())); };
    if (std::ranges::none_of(targets, is_twin)) refuse("{} is on standby; give a path that serves it too", spare.url());
  }

  DeviceRecord record{Loop::wait_for([&] { return catalog_.new_device_id(); }), jbof_of(addresses[0]),
                      targets[0].blocks(), targets[0].url()};
  record.is_remembered = true;
  const layout::Label label{cluster.state.id, record.id, cluster.state.epoch, record.blocks};
  targets[0].write_labels(label);
  for (LabelledTarget& target : targets) {
    if (target.label() != label)
      refuse("{} and {} are different devices; add each by itself", targets[0].url(), target.url());
  }
  for (const fabric::Address& address : addresses) {
    if (std::ranges::count(record.paths, address.url()) == 0) record.paths.push_back(address.url());
  }
  device_events_.note_health(record.id, targets[0].health());
  return record;
}

}  // namespace crowfly::gateway
