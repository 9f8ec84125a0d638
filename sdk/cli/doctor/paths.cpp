#include <fmt/core.h>

#include <algorithm>

#include "sdk/cli/doctor/findings.h"
#include "sdk/cli/format.h"
#include "sdk/engine/dial.h"
#include "sdk/fabric/fence.h"

namespace crowfly::cli {
namespace {

using Level = Finding::Level;

constexpr const char* kMtuRemedy =
    "small commands pass and large ones do not: give this node, every switch and the JBOF the same MTU, and for RoCE "
    "the same PFC priority";

std::string remedy_for(const fabric::Address& address, std::string_view cause) {
  if (cause.find("does not admit host") != std::string_view::npos) {
    return "put this node's /etc/nvme/hostnqn on the target's allow list, and give --host-nqn node";
  }
  if (address.host.starts_with("127.") || address.host == "::1") {
    return "see that the target runs; for other nodes, give the gateway a --target or --embedded-listen that is not "
           "loopback";
  }
  return fmt::format("see that the target exports it, and that this node has a route to {} {}", address.host,
                     address.transport == fabric::Transport::rdma ? "by an RDMA interface"
                                                                  : fmt::format("with port {} open", address.port));
}

Finding check_limits(fabric::Queue& queue, const std::string& subject) {
  const fabric::Limits limits = queue.limits();
  std::vector<std::byte> buffer(std::min<uint64_t>(limits.max_transfer_bytes, limits.capacity_bytes));
  try {
    fabric::run(queue, {fabric::Opcode::read, 0, buffer});
  } catch (const fabric::Error& error) {
    return {Level::problem, "limits", error.what(), kMtuRemedy};
  }
  const std::string text =
      fmt::format("{}: {}, blocks of {} bytes, {} commands of {} at once", subject, size_text(limits.capacity_bytes),
                  limits.block_bytes, limits.depth, size_text(limits.max_transfer_bytes));
  return {limits.advice.empty() ? Level::ok : Level::warning, "limits", text, limits.advice};
}

Finding check_flush(const fabric::Queue& queue, const protocol::Device& device, const std::string& subject) {
  const std::string risk = queue.health().flush_risk;
  if (risk.empty()) return Finding::ok("flush", subject + ": its target is of no kind that is known to drop Flush");
  if (device.trusts_flush) return Finding::ok("flush", subject + ": the gateway has --trust-flush " + device.jbof);
  const size_t remedy = risk.rfind("; ");
  return {Level::problem, "flush", subject + ": " + risk.substr(0, remedy),
          fmt::format("{}, {}", risk.substr(remedy + 2), device.jbof)};
}

Finding check_fence(const fabric::Address& address, const fabric::ConnectOptions& connect,
                    const protocol::Device& device, const std::string& subject) {
  try {
    const fabric::Address first = fabric::resolve_all(address, connect).front();
    auto witness = fabric::connect(first, connect);
    const bool is_anonymous = witness->health().is_anonymous;
    fabric::probe_controllers(first, std::move(witness), {}, connect);
    if (is_anonymous && !device.trusts_address) {
      return {
          Level::warning, "fence",
          subject + ": its target has no serial of its own, so a lost writer's space will stay in quarantine",
          "give each head its own serial; or, if no address can move between heads, give the gateway --trust-address " +
              device.jbof};
    }
    return Finding::ok("fence", subject + ": the probe tells a live controller from a closed one");
  } catch (const fabric::Error& error) {
    return {Level::warning, "fence", subject + ": " + error.what(),
            "a lost writer's space will stay in quarantine: watch crowfly admin quarantine, and free it with crowfly "
            "admin release"};
  }
}

Findings check_path(const layout::ClusterId& cluster, const protocol::Device& device, const std::string& url,
                    const fabric::ConnectOptions& connect) {
  const fabric::Address address = fabric::Address::parse(url);
  const std::string name = fmt::format("device {}", number(device.id));
  const std::string subject = name + " at " + url.substr(0, url.find('/', url.find("//") + 2));
  try {
    const auto queue = fabric::connect(address, connect);
    Findings findings{Finding::ok("reach", subject + (queue->is_optimized() ? "" : ", not optimized by ANA"))};
    try {
      if (const std::string wrong = engine::mismatch(*queue, cluster, device); !wrong.empty()) {
        findings.push_back({Level::problem, "label", fmt::format("{}: {} {}", name, url, wrong),
                            "export the device's own drive there again, or give the gateway its new URL"});
        return findings;
      }
    } catch (const fabric::Error& error) {
      findings.push_back({Level::problem, "label", name + ": " + error.what(),
                          std::string("check the drive, in the JBOF's log. If it timed out, ") + kMtuRemedy});
      return findings;
    }
    findings.push_back(Finding::ok("label", subject + " has its label"));
    findings.push_back(check_limits(*queue, subject));
    findings.push_back(check_flush(*queue, device, subject));
    findings.push_back(check_fence(address, connect, device, subject));
    return findings;
  } catch (const fabric::Standby&) {
    return {Finding::ok("reach", subject + ", on standby by ANA")};
  } catch (const std::runtime_error& error) {
    return {{Level::warning, "reach", name + ": " + error.what(), remedy_for(address, error.what())}};
  }
}

}  // namespace

Findings check_paths(const layout::ClusterId& cluster, const protocol::Device& device, fabric::ConnectOptions connect) {
  if (!device.host_nqn.empty()) connect.host_nqn = device.host_nqn;
  Findings findings;
  for (const std::string& url : device.paths) {
    std::ranges::move(check_path(cluster, device, url, connect), std::back_inserter(findings));
  }
  return findings;
}

}  // namespace crowfly::cli
