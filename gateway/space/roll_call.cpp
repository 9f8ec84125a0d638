#include "gateway/space/roll_call.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>

#include "gateway/async/loop.h"
#include "gateway/space/labelled_target.h"

namespace crowfly::gateway {
namespace {

using layout::kBlockBytes;
using layout::Label;

template <class... Values>
[[noreturn]] void refuse(fmt::format_string<Values...> format, Values&&... values) {
  throw std::runtime_error(fmt::format(format, std::forward<Values>(values)...));
}

// The catalog's record of the device that a label names, if it has one.
const DeviceRecord* record_of(const ClusterRecord& cluster, const std::optional<Label>& label) {
  if (!label || label->cluster != cluster.state.id) return nullptr;
  const auto found = std::find_if(cluster.devices.begin(), cluster.devices.end(),
                                  [&](const DeviceRecord& device) { return device.id == label->device; });
  return found == cluster.devices.end() ? nullptr : &*found;
}

void check_targets(const ClusterRecord& cluster, const RollCallOptions& options) {
  std::vector<const DeviceRecord*> reached;
  for (const fabric::Address& address : options.targets) {
    LabelledTarget target(address, options.connect);
    const auto label = target.label();
    const bool ours = label && label->cluster == cluster.state.id;
    if (ours && label->epoch > cluster.state.epoch) {
      refuse(
          "the catalog is stale: it is at epoch {}, but {} is labelled with epoch {}. Start with the current data "
          "folder",
          cluster.state.epoch, target.url(), label->epoch);
    }
    if (const DeviceRecord* record = record_of(cluster, label)) {
      if (target.blocks() < record->blocks) {
        refuse("{} is smaller than when it was labelled: {} bytes, not {}. Restore its size", target.url(),
               target.blocks() * kBlockBytes, record->blocks * kBlockBytes);
      }
      if (label->epoch < record->labelled_epoch && !options.overwrite_devices) {
        refuse(
            "{} is an old copy of device {}: it is labelled with epoch {}, not {}. Bring back the current one, or pass "
            "--overwrite-devices to accept that later objects on it are lost",
            target.url(), number(record->id), label->epoch, record->labelled_epoch);
      }
      reached.push_back(record);
    } else if (ours || options.overwrite_devices) {
      continue;  // One of ours with no record was labelled by a start that ended before recording it.
    } else if (label) {
      refuse(
          "{} belongs to another cluster, {}. Start with that cluster's data folder, or pass --overwrite-devices to "
          "destroy what it holds",
          target.url(), label->cluster.hex());
    } else if (!target.is_blank()) {
      refuse(
          "{} is not blank: it holds data that is not Crowfly's. Check the URL, or pass --overwrite-devices to destroy "
          "what it holds",
          target.url());
    }
  }
  for (const DeviceRecord& device : cluster.devices) {
    if (std::find(reached.begin(), reached.end(), &device) != reached.end()) continue;
    refuse(
        "device {} is missing: no target has its label. It was last at {}. Bring it back, or give its new URL with "
        "--target",
        number(device.id), device.last_path);
  }
}

std::string jbof_of(const fabric::Address& address) {
  if (!address.jbof.empty()) return address.jbof;
  return address.transport == fabric::Transport::block ? "local" : address.host;
}

}  // namespace

layout::DeviceList roll_call(Catalog& catalog, const RollCallOptions& options) {
  ClusterRecord cluster = Loop::wait_for([&] { return catalog.cluster(); });
  check_targets(cluster, options);
  Loop::wait_for([&] { return catalog.start_epoch(options.lease); });
  ++cluster.state.epoch;

  std::vector<fabric::Address> addresses = options.targets;
  std::stable_partition(addresses.begin(), addresses.end(),
                        [](const auto& address) { return address.transport == fabric::Transport::rdma; });
  std::map<layout::DeviceId, layout::Device> devices;
  for (const fabric::Address& address : addresses) {
    LabelledTarget target(address, options.connect);
    const auto label = target.label();  // Afresh: it may just have been written through another path.
    const DeviceRecord* known = record_of(cluster, label);
    if (known != nullptr && devices.contains(known->id)) {
      layout::Device& device = devices[known->id];
      if (label->epoch != cluster.state.epoch) {
        refuse("{} has the label of {} but is other storage, so one is a copy. Remove the copy from --target",
               target.url(), device.paths.front());
      }
      device.paths.push_back(target.url());
      continue;
    }
    const DeviceRecord record{known ? known->id : Loop::wait_for([&] { return catalog.new_device_id(); }),
                              jbof_of(address), known ? known->blocks : target.blocks(), target.url()};
    target.write_labels({cluster.state.id, record.id, cluster.state.epoch, record.blocks});
    Loop::wait_for([&] { return catalog.record_device(record); });
    devices[record.id] = {record.id, record.jbof, record.blocks, {target.url()}};
    if (known == nullptr) {
      cluster.devices.push_back(record);
      spdlog::info("labelled {} as device {}", target.url(), number(record.id));
    }
  }

  layout::DeviceList list{cluster.state};
  // Only now, so that after a refusal for a duplicate either of the two will do.
  for (auto& entry : devices) {
    Loop::wait_for([&] { return catalog.record_label(entry.first, cluster.state.epoch); });
    list.devices.push_back(std::move(entry.second));
  }
  return list;
}

}  // namespace crowfly::gateway
