#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>

#include "sdk/cli/doctor/findings.h"
#include "sdk/cli/format.h"

namespace crowfly::cli {
namespace {

namespace fs = std::filesystem;
using Level = Finding::Level;

constexpr uint64_t kAmpleLockedBytes = 1 << 30;
constexpr int kMtuForLargestPackets = 4200;  // 4,096 bytes, and RoCE's headers.

std::string line_of(const fs::path& file) {
  std::string line;
  std::ifstream in(file);
  std::getline(in, line);
  return line;
}

std::set<fs::path> entries_of(const fs::path& folder) {
  std::error_code missing;
  return {fs::directory_iterator(folder, missing), fs::directory_iterator()};
}

void check_roce(Findings& findings, const fs::path& port, const std::string& name) {
  std::set<std::string> interfaces;
  for (const fs::path& gid : entries_of(port / "gids")) {
    // One that is unused has no type, and a link-local one cannot be routed.
    if (line_of(port / "gid_attrs/types" / gid.filename()) != "RoCE v2" || line_of(gid).starts_with("fe80")) continue;
    const std::string interface = line_of(port / "gid_attrs/ndevs" / gid.filename());
    if (!interfaces.insert(interface).second) continue;
    findings.push_back(Finding::ok("gid", fmt::format("{} has RoCE v2 GID {} on {}", name, line_of(gid), interface)));
    const int mtu = static_cast<int>(std::strtol(line_of("/sys/class/net/" + interface + "/mtu").c_str(), nullptr, 10));
    if (mtu == 0) continue;  // The interface is in another network namespace.
    Finding& finding = findings.emplace_back(Finding::ok("mtu", fmt::format("{} has MTU {}", interface, mtu)));
    if (mtu >= kMtuForLargestPackets) continue;
    finding.level = Level::warning;
    finding.text += ", too small for RoCE's 4 KiB packets";
    finding.remedy = fmt::format("ip link set {} mtu 9000, and the same on the switches and JBOFs", interface);
  }
  if (!interfaces.empty()) return;
  findings.push_back(
      {Level::warning, "gid", name + " has no RoCE v2 GID that can be routed",
       "give its network interface an address on the fabric: ip address add ADDRESS/BITS dev INTERFACE"});
}

void check_port(Findings& findings, const fs::path& device, const fs::path& port) {
  const std::string name = fmt::format("{} port {}", device.filename().string(), port.filename().string());
  const std::string link = line_of(port / "link_layer");
  std::string state = line_of(port / "state");  // As in "4: ACTIVE".
  state.erase(0, state.find(' ') + 1);
  if (state != "ACTIVE") {
    findings.push_back({Level::warning, "port", fmt::format("{} is {}", name, state),
                        state == "INIT" && link == "InfiniBand"
                            ? "start a subnet manager, such as opensm"
                            : "check its cable and switch port, and bring its interface up: ip link set INTERFACE up"});
    return;
  }
  const bool is_iwarp = line_of(device / "node_type").ends_with("RNIC");
  findings.push_back(Finding::ok(
      "port", fmt::format("{} is ACTIVE: {}, {}", name, is_iwarp ? "iWARP" : link, line_of(port / "rate"))));
  if (link == "Ethernet" && !is_iwarp) check_roce(findings, port, name);
}

Finding check_device_files(const std::set<fs::path>& devices) {
  const auto may_use = [](const fs::path& file) { return access(file.c_str(), R_OK | W_OK) == 0; };
  const bool has_verbs = std::ranges::any_of(entries_of("/dev/infiniband"), [&](const fs::path& file) {
    return file.filename().string().starts_with("uverbs") && may_use(file);
  });
  if (has_verbs && may_use("/dev/infiniband/rdma_cm")) {
    return Finding::ok("rdma", fmt::format("this node has {} RDMA device(s) that this user may open", devices.size()));
  }
  return {Level::warning, "rdma", "this user cannot open rdma_cm and a uverbs file in /dev/infiniband",
          "modprobe -a rdma_ucm ib_uverbs, and install rdma-core for their modes; a container needs the folder as a "
          "device"};
}

Finding check_memlock(bool is_wanted) {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY) return Finding::ok("memlock", "locked memory is unlimited");
  const std::string text = "locked memory is limited to " + size_text(limit.rlim_cur);
  if (!is_wanted) return Finding::ok("memlock", text + ", which only RDMA would use");
  if (limit.rlim_cur >= kAmpleLockedBytes) return Finding::ok("memlock", text);
  return {Level::warning, "memlock", text + ", which holds RDMA back",
          "ulimit -l unlimited, by /etc/security/limits.conf; LimitMEMLOCK=infinity for systemd; --ulimit memlock=-1 "
          "for Docker"};
}

}  // namespace

Findings check_rdma(bool is_wanted) {
  Findings findings;
  const std::set<fs::path> devices = entries_of("/sys/class/infiniband");
  if (!devices.empty()) {
    findings.push_back(check_device_files(devices));
  } else if (is_wanted) {
    findings.push_back(
        {Level::warning, "rdma", "this node has no RDMA device",
         "load its NIC's RDMA driver, and see that rdma link lists it; a node without one uses nvme+tcp"});
  } else {
    findings.push_back(Finding::ok("rdma", "this node has no RDMA device, and knows of no device with an RDMA path"));
  }
  for (const fs::path& device : devices) {
    for (const fs::path& port : entries_of(device / "ports")) check_port(findings, device, port);
  }
  findings.push_back(check_memlock(is_wanted));
  return findings;
}

}  // namespace crowfly::cli
