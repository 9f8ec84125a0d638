// Connects this machine's kernel to the JBOFs, so that all its processes read through one controller each.

#include <fcntl.h>
#include <fmt/core.h>
#include <grp.h>
#include <sys/file.h>
#include <syslog.h>
#include <unistd.h>

#include <algorithm>
#include <boost/uuid/name_generator_sha1.hpp>
#include <boost/uuid/uuid_io.hpp>
#include <filesystem>
#include <set>
#include <thread>

#include "platform/descriptor.h"
#include "sdk/cli/commands.h"
#include "sdk/engine/dial.h"
#include "sdk/fabric/attached/attached_queue.h"
#include "sdk/fabric/host_nqn.h"

// Last, since it defines round_up as a macro.
#include <libnvme.h>

namespace crowfly::cli {
namespace {

using namespace std::chrono_literals;
using fabric::Address;

constexpr const char* kFabricsFile = "/dev/nvme-fabrics";
constexpr auto kDiskPatience = 10s;

std::string taken(char* text) {
  const std::unique_ptr<char, decltype(&free)> owned(text, free);
  return text != nullptr ? text : "";
}

std::string own_host_nqn() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return std::string("nqn.2026-01.io.crowfly:attach:") + name.data();
}

// The kernel insists that a host NQN always comes with the same id.
std::string host_id_for(const std::string& nqn) {
  std::string machines = taken(nvmf_hostid_from_file());
  if (!machines.empty() && nqn == taken(nvmf_hostnqn_from_file())) return machines;
  return to_string(boost::uuids::name_generator_sha1(boost::uuids::ns::url())(nqn));
}

// The kernel's controllers under one host NQN. While one lives, other attaches and detaches wait.
class KernelHost {
 public:
  explicit KernelHost(const std::string& given_nqn)
      : nqn_(given_nqn.empty() ? own_host_nqn() : fabric::host_nqn_for(given_nqn)) {
    fabric::check_nqn(nqn_);
    if (nqn_.find_first_of(",\n") != std::string::npos) throw UsageError("the kernel takes no comma in a host NQN");
    if (!std::filesystem::exists(kFabricsFile)) {
      throw std::runtime_error("the kernel has no NVMe-oF host; run modprobe -a nvme-rdma nvme-tcp");
    }
    lock_ = {open(kFabricsFile, O_RDWR | O_CLOEXEC), std::string("this needs root, to open ") + kFabricsFile};
    flock(lock_.get(), LOCK_EX);
    // It fails if the kernel has no controller at all.
    nvme_scan_topology(root_.get(), nullptr, nullptr);
  }

  std::vector<nvme_ctrl_t> controllers() const {
    std::vector<nvme_ctrl_t> found;
    for (auto* host = nvme_first_host(root_.get()); host != nullptr; host = nvme_next_host(root_.get(), host)) {
      if (nvme_host_get_hostnqn(host) != nqn_) continue;
      for (auto* subsystem = nvme_first_subsystem(host); subsystem != nullptr;
           subsystem = nvme_next_subsystem(host, subsystem)) {
        for (auto* one = nvme_subsystem_first_ctrl(subsystem); one != nullptr;
             one = nvme_subsystem_next_ctrl(subsystem, one)) {
          if (nvme_ctrl_get_name(one) != nullptr) found.push_back(one);
        }
      }
    }
    return found;
  }

  // Returns why not, if it could not.
  std::string connect(const Address& address) {
    if (address.nqn.find_first_of(",\n") != std::string::npos) return "the kernel takes no comma in an NQN";
    const char* transport = address.transport == fabric::Transport::rdma ? "rdma" : "tcp";
    const std::string port = std::to_string(address.port);
    nvme_host_t host = nvme_lookup_host(root_.get(), nqn_.c_str(), host_id_for(nqn_).c_str());
    nvme_ctrl_t controller = nvme_create_ctrl(root_.get(), address.nqn.c_str(), transport, address.host.c_str(),
                                              nullptr, nullptr, port.c_str());
    if (host == nullptr || controller == nullptr) return "libnvme could not describe it";
    nvme_fabrics_config config{};
    nvmf_default_config(&config);
    // A queue for each CPU, the default, would cost the target what attaching is meant to save.
    config.nr_io_queues = 8;
    // Reads fail soon after a loss, and go elsewhere, while the kernel goes on trying. libnvme 1.3 has no "for ever".
    config.fast_io_fail_tmo = 1;
    config.reconnect_delay = 2;
    config.ctrl_loss_tmo = static_cast<int>(std::chrono::years(10) / 1s);
    if (nvmf_add_ctrl(host, controller, &config) == 0) return "";
    const int code = errno;
    nvme_free_ctrl(controller);
    return code == ENVME_CONNECT_ALREADY ? "" : nvme_errno_to_string(code);
  }

 private:
  const std::string nqn_;
  platform::Descriptor lock_;
  const std::unique_ptr<nvme_root, decltype(&nvme_free_tree)> root_{nvme_create_root(stderr, LOG_EMERG),
                                                                    nvme_free_tree};
};

// All the paths of the first transport that works, between which the kernel fails over.
void connect_device(KernelHost& kernel, const DeviceStatus& device, std::set<std::string>& connected) {
  std::optional<fabric::Transport> working;
  std::string causes;
  for (const std::string& path : device.paths) {
    Address address = Address::parse(path);
    if (address.transport == fabric::Transport::block || (working && address.transport != working)) continue;
    address.nsid = 1;  // One controller serves all the namespaces of its subsystem.
    const std::string cause = connected.contains(address.url()) ? "" : kernel.connect(address);
    if (cause.empty()) {
      working = address.transport;
      connected.insert(address.url());
    } else {
      causes += fmt::format("{}: {}; ", path, cause);
    }
  }
  if (!working) throw std::runtime_error(causes + "dmesg may say more");
}

// The kernel scans a subsystem after connecting to it, and udev then sets each disk's owner.
std::vector<std::string> await_disks(const DeviceStatus& device) {
  for (const auto deadline = platform::Clock::now() + kDiskPatience; platform::Clock::now() < deadline;) {
    auto files = fabric::attached_files(device.paths);
    const bool is_settled = !std::filesystem::exists("/run/udev/queue") || platform::Clock::now() + 1s > deadline;
    if (!files.empty() && std::filesystem::exists(files.front()) && is_settled) return files;
    std::this_thread::sleep_for(20ms);
  }
  throw std::runtime_error("the kernel is connected, but shows no such namespace; dmesg may say why");
}

void require_label(const std::string& file, const std::string& cluster, uint32_t device) {
  const auto queue = fabric::open_attached_queue(file);
  auto label = engine::read_label(*queue, 0);
  if (!label) label = engine::read_label(*queue, queue->limits().capacity_bytes / layout::kBlockBytes - 1);
  if (label && label->cluster.hex() == cluster && number(label->device) == device) return;
  throw std::runtime_error(file +
                           " has its NQN but not its label; the kernel needs each target to have an NQN of its own");
}

gid_t group_named(const std::string& name) {
  const group* found = getgrnam(name.c_str());
  if (found == nullptr) throw UsageError("there is no group " + name);
  return found->gr_gid;
}

void let_read(const std::string& file, gid_t group) {
  using std::filesystem::perms;
  std::filesystem::permissions(file, perms::owner_read | perms::owner_write | perms::group_read);
  if (chown(file.c_str(), -1, group) != 0) platform::throw_system_error("cannot change the group of " + file);
}

}  // namespace

void attach(const Client& client, Console& console, const std::string& host_nqn, const std::string& group_name) {
  const gid_t group = group_name.empty() ? 0 : group_named(group_name);
  KernelHost kernel(host_nqn);
  std::set<std::string> connected;
  const ClusterStatus status = client.list_devices();
  for (const DeviceStatus& device : status.devices) {
    if (device.paths.empty()) continue;  // It was abandoned.
    try {
      if (fabric::attached_files(device.paths).empty()) connect_device(kernel, device, connected);
      for (const std::string& file : await_disks(device)) {
        require_label(file, status.cluster, device.id);
        if (!group_name.empty()) let_read(file, group);
        console.report(fmt::format("device {} is {}", device.id, file),
                       Record().count("device", device.id).text("file", file));
      }
    } catch (const std::runtime_error& error) {
      console.fail(Error(ErrorKind::device, fmt::format("device {} is not attached: {}", device.id, error.what())));
    }
  }
}

void detach(const Client& client, Console& console, const std::string& host_nqn) {
  const KernelHost kernel(host_nqn);
  // A name that was given may be the machine's own, under which other storage is connected.
  std::set<std::string> subsystems;
  if (!host_nqn.empty()) {
    for (const DeviceStatus& device : client.list_devices().devices) {
      for (const std::string& path : device.paths) subsystems.insert(Address::parse(path).nqn);
    }
  }
  for (nvme_ctrl_t controller : kernel.controllers()) {
    const std::string name = nvme_ctrl_get_name(controller);
    const std::string subsystem = nvme_ctrl_get_subsysnqn(controller);
    if (!host_nqn.empty() && !subsystems.contains(subsystem)) continue;
    if (nvme_disconnect_ctrl(controller) != 0) platform::throw_system_error("cannot disconnect " + name);
    console.report(fmt::format("disconnected {} from {}", name, subsystem),
                   Record().text("controller", name).text("subsystem", subsystem));
  }
}

}  // namespace crowfly::cli
