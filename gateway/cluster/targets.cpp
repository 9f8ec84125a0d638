#include "gateway/cluster/targets.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <future>

#include "sdk/fabric/discovery.h"

namespace crowfly::gateway {

Targets Targets::find(const std::vector<fabric::Address>& given, const fabric::ConnectOptions& connect) {
  Targets targets;
  std::vector<std::pair<std::string, std::future<fabric::Discovery>>> discoveries;
  for (const fabric::Address& address : given) {
    if (address.is_discovery()) {
      discoveries.emplace_back(address.url(), std::async(std::launch::async, fabric::discover, address, connect));
    } else {
      targets.named.push_back(address);
    }
  }
  targets.paths = targets.named;
  for (auto& [url, discovery] : discoveries) {
    try {
      const fabric::Discovery found = discovery.get();
      for (const fabric::Address& path : found.paths) {
        if (std::ranges::count(targets.paths, path.url(), &fabric::Address::url) == 0) targets.paths.push_back(path);
      }
      for (const std::string& failure : found.failures) spdlog::warn("discovery at {} left out {}", url, failure);
      if (!found.paths.empty()) continue;
      targets.failures.push_back(
          url + " shows this host no namespace. If it has an allow list, give --host-nqn a name that is on it");
    } catch (const fabric::Error& error) {
      targets.failures.emplace_back(error.what());
    }
  }
  return targets;
}

bool Targets::names(const fabric::Address& path) const {
  return std::ranges::any_of(named, [&](const auto& one) { return one.url() == path.url() || one.is_twin_of(path); });
}

}  // namespace crowfly::gateway
