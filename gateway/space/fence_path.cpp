#include "gateway/space/fence_path.h"

#include "sdk/engine/dial.h"

namespace crowfly::gateway {

using Verdict = fabric::Finding::Verdict;

std::vector<FencePath> FencePath::all_of(const layout::DeviceList& list, const std::string& host_nqn,
                                         const std::string& embedded_host_nqn) {
  std::vector<FencePath> paths;
  for (const layout::Device& device : list.devices) {
    const bool is_embedded = !device.host_nqn.empty();
    for (const std::string& url : device.paths) {
      paths.push_back({list.cluster.id, device, url, is_embedded, is_embedded ? embedded_host_nqn : host_nqn});
    }
  }
  return paths;
}

bool FencePath::covers(const layout::Controller& controller) const try {
  if (controller.device != device.id) return false;
  const auto recorded = fabric::Address::parse(controller.path);
  // The embedded target's port may change at each start. The lock on the file shows that each earlier one has ended.
  return is_embedded ? recorded.nqn == fabric::Address::parse(url).nqn : recorded.url() == url;
} catch (const fabric::Error&) {
  return false;
}

std::vector<fabric::Finding> FencePath::visit(const std::vector<Suspect>& suspects, const OwnControllers& own,
                                              fabric::ConnectOptions options) const {
  options.host_nqn = host_nqn;
  options.depth = 1;
  options.command_timeout = options.connect_timeout;
  std::vector<fabric::Controller> controllers;
  controllers.reserve(suspects.size());
  for (const Suspect& suspect : suspects) controllers.push_back(suspect.controller);

  // A writer may have used any of them. The embedded target listens on the first alone.
  std::vector<fabric::Address> addresses = fabric::resolve_all(fabric::Address::parse(url), options);
  if (is_embedded) addresses.resize(1);
  std::vector<fabric::Finding> findings(suspects.size(), {Verdict::gone});
  for (const fabric::Address& address : addresses) {
    auto witness = fabric::connect(address, options);
    if (const std::string wrong = engine::mismatch(*witness, cluster, device); !wrong.empty()) {
      throw std::runtime_error(address.url() + " now " + wrong + "; check what the target exports there");
    }
    const auto here = fabric::probe_controllers(address, std::move(witness), controllers, options);
    for (size_t i = 0; i < suspects.size(); ++i) {
      const bool id_is_ours = addresses.size() == 1 && here[i].verdict == Verdict::connected &&
                              own.was_alive_after(url, controllers[i].id, suspects[i].made_before);
      if (here[i].verdict == Verdict::gone || id_is_ours || findings[i].verdict == Verdict::connected) continue;
      findings[i] = here[i];
    }
  }
  return findings;
}

}  // namespace crowfly::gateway
