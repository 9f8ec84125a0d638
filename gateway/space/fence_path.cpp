#include "gateway/space/fence_path.h"

#include <fmt/core.h>

#include "sdk/engine/dial.h"

namespace crowfly::gateway {
namespace {

using Verdict = fabric::Finding::Verdict;

bool may_be_on(const fabric::Controller& controller, const std::string& head) {
  return controller.head.empty() || controller.head == head;
}

// What the addresses of a path showed of one writer's head.
struct Sighting {
  bool is_found = false;
  bool may_be_another = false;  // That looks the same.
};

}  // namespace

std::vector<FencePath> FencePath::all_of(const protocol::DeviceList& list, const std::string& host_nqn,
                                         const std::string& embedded_host_nqn) {
  std::vector<FencePath> paths;
  for (const protocol::Device& device : list.devices) {
    const bool is_embedded = !device.host_nqn.empty();
    for (const std::string& url : device.paths) {
      paths.push_back({list.cluster.id, device, url, is_embedded, is_embedded ? embedded_host_nqn : host_nqn});
    }
  }
  return paths;
}

bool FencePath::covers(const protocol::Controller& controller) const try {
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
  controllers.reserve(suspects.size() + 1);
  for (const Suspect& suspect : suspects) controllers.push_back(suspect.controller);

  const std::weak_ptr<const fabric::Controller> ours = own.oldest_open(url);
  if (const auto open = ours.lock()) controllers.push_back(*open);
  bool disowns_ours = controllers.size() > suspects.size();

  // A writer may have used any of them. The embedded target listens on the first alone.
  std::vector<fabric::Address> addresses = fabric::resolve_all(fabric::Address::parse(url), options);
  if (is_embedded) addresses.resize(1);
  std::vector<fabric::Finding> findings(suspects.size(), {Verdict::gone});
  std::vector<Sighting> sightings(suspects.size());
  std::string head;
  for (const fabric::Address& address : addresses) {
    auto witness = fabric::connect(address, options);
    if (const std::string wrong = engine::mismatch(*witness, cluster, device); !wrong.empty()) {
      throw std::runtime_error(address.url() + " now " + wrong + "; check what the target exports there");
    }
    head = witness->controller().head;
    const bool is_anonymous = witness->health().is_anonymous;
    const auto here = fabric::probe_controllers(address, std::move(witness), controllers, options);
    disowns_ours = disowns_ours && here.back().verdict == Verdict::gone;
    for (size_t i = 0; i < suspects.size(); ++i) {
      if (!is_embedded && !may_be_on(controllers[i], head)) continue;
      sightings[i].is_found = true;
      sightings[i].may_be_another |=
          !is_embedded && !device.trusts_address && (is_anonymous || controllers[i].head.empty());
      const bool id_is_ours = addresses.size() == 1 && here[i].verdict == Verdict::connected &&
                              own.was_alive_after(url, head, controllers[i].id, suspects[i].made_before);
      if (here[i].verdict == Verdict::gone || id_is_ours || findings[i].verdict == Verdict::connected) continue;
      findings[i] = here[i];
    }
  }

  // This shows a move even between heads that look alike. After a restart it holds only until that connection breaks.
  const bool has_moved = disowns_ours && !ours.expired();
  for (size_t i = 0; i < suspects.size(); ++i) {
    if (!sightings[i].is_found) {
      findings[i] = {Verdict::unknown,
                     fmt::format("the address leads to another head now ({}) than the writer's ({}); move it back, or "
                                 "release it by hand",
                                 head, controllers[i].head)};
    } else if (has_moved && findings[i].verdict == Verdict::gone &&
               may_be_on(controllers[i], controllers.back().head)) {
      findings[i] = {Verdict::unknown,
                     "the address leads to another head now than the one that the gateway is still connected to; move "
                     "it back, or have that one close its connections"};
    } else if (sightings[i].may_be_another && findings[i].verdict == Verdict::gone) {
      findings[i] = {
          Verdict::unknown,
          fmt::format("the target calls it gone, but may be another head than the writer's, since {}; release it by "
                      "hand, or if no address can move between heads, give the gateway --trust-address {}",
                      controllers[i].head.empty() ? "the writer did not name its head" : "it has no serial of its own",
                      device.jbof)};
    }
  }
  return findings;
}

}  // namespace crowfly::gateway
