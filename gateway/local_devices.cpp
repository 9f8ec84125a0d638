#include "gateway/local_devices.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "gateway/cluster/forgotten.h"
#include "platform/async/loop.h"

namespace crowfly::gateway {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxDefaultBytes = uint64_t{8} << 40;  // Under the largest file of any common file system.

// The catalog must still be able to grow, to record deletions, when the device is full.
uint64_t default_size(const fs::path& folder) {
  return std::min<uint64_t>(fs::space(folder).available / 10 * 9, kMaxDefaultBytes);
}

void make_embedded_device(const Settings& settings, ClusterCatalog& catalog, const fs::path& file) {
  if (fs::exists(file)) return;
  const auto devices = Loop::wait_for([&] { return catalog.cluster(); }).devices;
  if (!devices.empty()) {
    throw std::runtime_error(
        fmt::format("device {} is missing. It was last at {}. Bring it back, or give its URL with --target",
                    number(devices[0].id), devices[0].last_path));
  }
  platform::create_sparse_file(file, settings.embedded_bytes.value_or(default_size(settings.data)));
}

target::Access to_target(auth::DirectAccess access) {
  if (access == auth::DirectAccess::none) return target::Access::none;
  return access == auth::DirectAccess::write ? target::Access::write : target::Access::read;
}

}  // namespace

std::vector<fabric::Address> targets_of(const Settings& settings) {
  if (!settings.targets.empty()) return settings.targets;
  return {fabric::Address{.transport = fabric::Transport::block, .file = fs::absolute(settings.data / "device.img")}};
}

LocalDevices::LocalDevices(const Settings& settings, ClusterCatalog& catalog) : listen_(settings.embedded_listen) {
  const FormerDevices former = Loop::wait_for([&] { return catalog.former_devices(); });
  for (const fabric::Address& address : targets_of(settings)) {
    if (is_forgotten_file(former, address, settings.overwrite_devices)) continue;
    if (settings.targets.empty()) make_embedded_device(settings, catalog, address.file);
    if (address.transport == fabric::Transport::block) locks_.emplace_back(address.file);
  }
}

protocol::DeviceList LocalDevices::export_to_clients(protocol::DeviceList list, const auth::HostNames& host_names) {
  target::Options options{listen_.host, listen_.port};
  std::vector<protocol::Device*> exported;
  std::map<std::string, layout::DeviceId, std::less<>> by_subsystem;
  for (protocol::Device& device : list.devices) {
    std::string file;
    std::erase_if(device.paths, [&file](const std::string& path) {
      const auto address = fabric::Address::parse(path);
      if (address.transport == fabric::Transport::block) file = address.file;
      return address.transport == fabric::Transport::block;
    });
    if (!device.paths.empty() || file.empty()) continue;
    options.subsystems.push_back({fmt::format("nqn.2026-01.io.crowfly:embedded:{}", number(device.id)), file});
    exported.push_back(&device);
    by_subsystem[options.subsystems.back().nqn] = device.id;
  }
  if (exported.empty()) return list;

  options.admit = [&host_names, by_subsystem](std::string_view host, std::string_view subsystem) {
    const auto device = by_subsystem.find(subsystem);
    return to_target(
        host_names.admit(host, device == by_subsystem.end() ? auth::HostNames::kEveryDevice : device->second));
  };
  options.report = [](std::string_view message) { spdlog::warn("embedded target: {}", message); };
  target_.emplace(options);
  for (size_t i = 0; i < exported.size(); ++i) {
    const fabric::Address address{fabric::Transport::tcp, listen_.host, target_->port(), options.subsystems[i].nqn, 1};
    exported[i]->paths = {address.url()};
    exported[i]->host_nqn = "signed";
  }
  return list;
}

}  // namespace crowfly::gateway
