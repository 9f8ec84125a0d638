#include "gateway/cluster/device_scan.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <functional>
#include <future>
#include <map>

#include "gateway/cluster/forgotten.h"
#include "gateway/cluster/labelled_target.h"
#include "platform/async/loop.h"

namespace crowfly::gateway {
namespace {

using layout::kBlockBytes;
using layout::Label;

// The catalog's record of the device that a label names, if it has one.
const DeviceRecord* record_of(const ClusterRecord& cluster, const std::optional<Label>& label) {
  if (!label || label->cluster != cluster.state.id) return nullptr;
  const auto found = std::ranges::find(cluster.devices, label->device, &DeviceRecord::id);
  return found == cluster.devices.end() ? nullptr : &*found;
}

bool had_path(const DeviceRecord& device, const std::string& url) { return std::ranges::count(device.paths, url) > 0; }

// A device stays remembered until a --target names one of its paths. So one that was discovered is still known while
// its discovery controller is down.
void add_remembered_paths(ClusterRecord& cluster, DeviceScanOptions& options) {
  Targets& targets = options.targets;
  for (DeviceRecord& device : cluster.devices) {
    const auto is_its = [&](const fabric::Address& address) { return had_path(device, address.url()); };
    device.is_remembered &= std::ranges::none_of(targets.named, is_its);
    if (!device.is_remembered || options.abandoned.contains(device.id)) continue;
    if (targets.failures.empty() && std::ranges::any_of(targets.paths, is_its)) continue;
    for (const std::string& path : device.paths) {
      if (std::ranges::count(targets.paths, path, &fabric::Address::url) > 0) continue;
      targets.paths.push_back(fabric::Address::parse(path));
      targets.paths.back().jbof = device.jbof;
    }
  }
  for (const std::string& failure : targets.failures) {
    if (cluster.devices.empty()) refuse("{}", failure);
    spdlog::warn("starting without discovery: {}", failure);
  }
}

// Paths that show no label now, though another path to the same namespace does: those on standby, and discovered ones
// that are out of the gateway's reach. Clients check the label whenever they take one.
std::vector<fabric::Address> set_aside_spares(DeviceScanOptions& options) {
  std::vector<fabric::Address>& paths = options.targets.paths;
  std::map<std::string, std::future<bool>> visits;
  for (const fabric::Address& path : paths) {
    const auto is_another = [&](const auto& other) { return other.is_twin_of(path) && other.url() != path.url(); };
    if (std::ranges::none_of(paths, is_another) || visits.contains(path.url())) continue;
    const bool is_named = std::ranges::count(options.targets.named, path.url(), &fabric::Address::url) > 0;
    visits[path.url()] = std::async(std::launch::async, [&options, path, is_named] {
      try {
        fabric::connect(path, options.connect);
        return true;
      } catch (const fabric::Standby&) {
        return false;
      } catch (const fabric::Error& error) {
        if (is_named) throw;
        spdlog::warn("a discovered path is left to clients: {}", error.what());
        return false;
      }
    });
  }
  std::vector<fabric::Address> working;
  std::vector<fabric::Address> spares;
  for (auto& [url, visit] : visits) {
    try {
      (visit.get() ? working : spares).push_back(*std::ranges::find(paths, url, &fabric::Address::url));
    } catch (const fabric::Error&) {
      continue;  // It is met again, like any other that is down.
    }
  }
  std::erase_if(spares, [&](const fabric::Address& spare) {
    return std::ranges::none_of(working, [&](const auto& one) { return one.is_twin_of(spare); });
  });
  std::erase_if(paths, [&](const auto& path) { return std::ranges::count(spares, path.url(), &fabric::Address::url); });
  return spares;
}

// The URLs that are down, with why.
using Silent = std::map<std::string, std::string>;

bool is_known(const ClusterRecord& cluster, const std::string& url) {
  return std::ranges::any_of(cluster.devices, [&](const DeviceRecord& device) { return had_path(device, url); });
}

// All are tried at once, so that they cost one timeout between them.
Silent find_silent(const ClusterRecord& cluster, const FormerDevices& former, const DeviceScanOptions& options) {
  std::map<std::string, std::future<void>> visits;
  for (const fabric::Address& address : options.targets.paths) {
    if (!is_known(cluster, address.url()) || visits.contains(address.url())) continue;
    visits[address.url()] = std::async(std::launch::async, [&] {
      const auto label = LabelledTarget(address, options.connect).label();
      if (!has_forgotten_label(cluster, former, label)) return;
      throw fabric::Error(fmt::format("{} has device {}, which was forgotten", address.url(), number(label->device)));
    });
  }
  Silent silent;
  for (auto& [url, visit] : visits) {
    try {
      visit.get();
    } catch (const fabric::Error& error) {
      silent[url] = error.what();
    }
  }
  return silent;
}

// One that fails now joins the silent: it may have just gone down, or be a worn drive that reads but takes no writes.
void visit_answering(const ClusterRecord& cluster, const std::vector<fabric::Address>& addresses,
                     const fabric::ConnectOptions& connect, Silent& silent,
                     const std::function<void(const fabric::Address&, LabelledTarget&)>& visit) {
  for (const fabric::Address& address : addresses) {
    if (silent.contains(address.url())) continue;
    const bool may_be_down = is_known(cluster, address.url());
    try {
      LabelledTarget target(address, connect);
      visit(address, target);
    } catch (const fabric::Error& error) {
      if (!may_be_down) throw;
      silent[address.url()] = error.what();
    }
  }
}

struct OldCopy {
  const DeviceRecord* device = nullptr;
  std::string evidence;
};
using OldCopies = std::map<layout::DeviceId, OldCopy>;

// Whether repair can make again all that the old copies in a pool lack.
bool are_survivable(const OldCopies& copies, PoolId pool, const layout::Scheme& scheme) {
  std::set<std::string> jbofs;
  size_t devices = 0;
  for (const auto& [id, copy] : copies) {
    if (copy.device->pool != pool) continue;
    ++devices;
    jbofs.insert(copy.device->jbof);
  }
  return devices <= scheme.parity || jbofs.size() <= scheme.jbofs;
}

// Gives the devices that have lost writes.
OldCopies check_targets(const ClusterRecord& cluster, const DeviceScanOptions& options, Silent& silent) {
  std::vector<const DeviceRecord*> reached;
  OldCopies old_copies;
  std::set<layout::DeviceId> current;
  const auto& paths = options.targets.paths;
  visit_answering(cluster, paths, options.connect, silent, [&](const auto& address, LabelledTarget& target) {
    const auto label = target.label();
    const bool is_named = options.targets.names(address) || is_known(cluster, target.url());
    const bool ours = label && label->cluster == cluster.state.id;
    if (ours && label->epoch > cluster.state.epoch) {
      refuse("the catalog is stale: it is at epoch {}, but {} is labelled with epoch {}. {}", cluster.state.epoch,
             target.url(), label->epoch, options.remedy_if_stale);
    }
    if (const DeviceRecord* record = record_of(cluster, label)) {
      if (target.blocks() < record->blocks) {
        refuse("{} is smaller than when it was labelled: {} bytes, not {}. Restore its size", target.url(),
               target.blocks() * kBlockBytes, record->blocks * kBlockBytes);
      }
      if (label->epoch >= record->labelled_epoch) {
        current.insert(record->id);
      } else {
        old_copies[record->id] = {
            record, fmt::format("{} is an old copy of device {}: it is labelled with epoch {}, not {}", target.url(),
                                number(record->id), label->epoch, record->labelled_epoch)};
      }
      reached.push_back(record);
    } else if (ours || (options.overwrite_devices && is_named)) {
      return;  // One of ours with no record was labelled by a start that ended before recording it.
    } else if (!is_named && (label || !target.is_blank())) {
      refuse(
          "{} was discovered, and {}. Hide it from this host, or give the other namespaces' URLs. "
          "--overwrite-devices destroys only what a --target names in full",
          target.url(),
          label ? "belongs to another cluster, which needs its own data folder or --restore" : "is not blank");
    } else if (label) {
      refuse(
          "{} belongs to another cluster, {}. Start with that cluster's data folder or --catalog. Only if it has no "
          "gateway left: --restore pool makes a lost catalog again, and --overwrite-devices destroys what it holds",
          target.url(), label->cluster.hex());
    } else if (!target.is_blank()) {
      refuse(
          "{} is not blank: it holds data that is not Crowfly's. Check the URL, or pass --overwrite-devices to destroy "
          "what it holds",
          target.url());
    }
  });
  for (const auto& [id, copy] : old_copies) {
    if (current.contains(id)) refuse("{}. Another URL has the current one, so remove this one", copy.evidence);
    if (options.overwrite_devices || are_survivable(old_copies, copy.device->pool, cluster.pools.at(copy.device->pool)))
      continue;
    refuse("{}. Bring back the current one, or pass --overwrite-devices to accept that later objects on it are lost",
           copy.evidence);
  }
  // Only a label can show that the catalog is not stale.
  if (reached.empty() && !silent.empty()) refuse("{}", silent.begin()->second);
  for (const DeviceRecord& device : cluster.devices) {
    const bool is_down = std::ranges::any_of(silent, [&](const auto& one) { return had_path(device, one.first); });
    const bool is_abandoned = device.paths.empty() || options.abandoned.contains(device.id);
    if (std::ranges::count(reached, &device) > 0 || ((is_down || is_abandoned) && !reached.empty())) continue;
    refuse(
        "device {0} is missing: no target has its label. It was last at {1}. Bring it back, or give its new URL with "
        "--target{2}",
        number(device.id), device.last_path,
        reached.empty() ? "" : fmt::format(". If it is gone for good, pass --abandon-device {}", number(device.id)));
  }
  return old_copies;
}

}  // namespace

std::vector<fabric::Address> rdma_first(std::vector<fabric::Address> addresses) {
  std::ranges::stable_partition(addresses, [](const auto& one) { return one.transport == fabric::Transport::rdma; });
  return addresses;
}

std::string jbof_of(const fabric::Address& address) {
  if (!address.jbof.empty()) return address.jbof;
  return address.transport == fabric::Transport::block ? "local" : address.host;
}

protocol::DeviceList scan_devices(ClusterCatalog& cluster_catalog, MaintenanceCatalog& maintenance,
                                  DeviceScanOptions options) {
  ClusterRecord cluster = Loop::wait_for([&] { return cluster_catalog.cluster(); });
  const FormerDevices former = Loop::wait_for([&] { return cluster_catalog.former_devices(); });
  add_remembered_paths(cluster, options);
  pass_over_forgotten(cluster, former, options);
  const std::vector<fabric::Address> all_paths = rdma_first(options.targets.paths);
  const std::vector<fabric::Address> spares = set_aside_spares(options);
  const auto is_spare_of = [&spares](const fabric::Address& path, const std::string& url) {
    return std::ranges::count(spares, path.url(), &fabric::Address::url) > 0 &&
           path.is_twin_of(fabric::Address::parse(url));
  };
  Silent silent = find_silent(cluster, former, options);
  for (const auto& [id, copy] : check_targets(cluster, options, silent)) {
    Loop::wait_for([&, device = id] { return maintenance.mark_unverified(device); });
    spdlog::warn("device {} may have lost writes, so all that it holds will be verified: {}", number(id),
                 copy.evidence);
  }
  Loop::wait_for([&] { return cluster_catalog.start_epoch(options.lease); });
  ++cluster.state.epoch;

  const std::vector<fabric::Address> addresses = rdma_first(options.targets.paths);
  std::map<layout::DeviceId, protocol::Device> devices;
  visit_answering(cluster, addresses, options.connect, silent, [&](const auto& address, LabelledTarget& target) {
    const auto label = target.label();  // Afresh: it may just have been written through another path.
    const DeviceRecord* known = record_of(cluster, label);
    if (known != nullptr && devices.contains(known->id)) {
      protocol::Device& device = devices[known->id];
      if (label->epoch != cluster.state.epoch) {
        refuse("{} has the label of {} but is other storage, so one is a copy. Remove the copy from --target",
               target.url(), device.paths.front());
      }
      device.paths.push_back(target.url());
      return;
    }
    DeviceRecord record = known ? *known
                                : DeviceRecord{.id = Loop::wait_for([&] { return cluster_catalog.new_device_id(); }),
                                               .blocks = target.blocks(),
                                               .paths = {target.url()}};
    // Whichever of its paths serves it today, it is in the same JBOF.
    record.jbof = jbof_of(*std::ranges::find_if(
        all_paths, [&](const auto& path) { return path.url() == target.url() || is_spare_of(path, target.url()); }));
    record.is_remembered |= !options.targets.names(address);
    record.last_path = target.url();
    target.write_labels({cluster.state.id, record.id, cluster.state.epoch, record.blocks});
    devices[record.id] = {record.id, record.jbof, record.blocks, {target.url()}};
    if (known == nullptr) {
      Loop::wait_for([&] { return cluster_catalog.record_device(record); });
      cluster.devices.push_back(record);
      spdlog::info("labelled {} as device {}", target.url(), number(record.id));
    } else {
      *std::ranges::find(cluster.devices, record.id, &DeviceRecord::id) = record;
    }
  });
  // Only the new epoch in a label can stop a gateway that runs on a copy of this catalog.
  if (devices.empty() && !silent.empty()) refuse("{}", silent.begin()->second);

  for (const layout::DeviceId device : options.abandoned) {
    if (!devices.contains(device) && std::ranges::count(cluster.devices, device, &DeviceRecord::id) > 0) continue;
    spdlog::warn("--abandon-device {} has no effect: {}", number(device),
                 devices.contains(device) ? "it answers, so drain it instead" : "there is no such device");
  }
  protocol::DeviceList list{cluster.state};
  std::set<layout::DeviceId> labelled;
  // Only now, so that after a refusal for a duplicate either of the two will do.
  for (DeviceRecord& record : cluster.devices) {
    const bool is_reached = devices.contains(record.id);
    const bool is_abandoned = !is_reached && options.abandoned.contains(record.id);
    std::vector<std::string> paths;
    for (const fabric::Address& address : all_paths) {
      const std::string url = address.url();
      const auto stands_for_it = [&](const std::string& path) { return path == url || is_spare_of(address, path); };
      const bool is_silent = silent.contains(url) && had_path(record, url) && !is_abandoned;
      if (is_silent) spdlog::warn("starting without a path to device {}: {}", number(record.id), silent.at(url));
      if (is_silent || (is_reached && std::ranges::any_of(devices[record.id].paths, stands_for_it)))
        paths.push_back(url);
    }
    record.paths = paths;
    record.is_draining |= is_abandoned;
    Loop::wait_for([&] { return cluster_catalog.record_device(record); });
    if (is_reached) labelled.insert(record.id);
    list.devices.push_back({record.id, record.jbof, record.blocks, std::move(paths)});
  }
  Loop::wait_for([&] { return cluster_catalog.record_labels(labelled, cluster.state.epoch); });
  return list;
}

}  // namespace crowfly::gateway
