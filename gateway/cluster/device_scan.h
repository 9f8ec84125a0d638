#pragma once

#include <fmt/core.h>

#include <chrono>
#include <set>
#include <vector>

#include "gateway/catalog/catalog.h"
#include "gateway/cluster/targets.h"

namespace crowfly::gateway {

struct DeviceScanOptions {
  Targets targets;
  fabric::ConnectOptions connect;
  std::chrono::milliseconds lease{};
  bool overwrite_devices = false;
  std::set<layout::DeviceId> abandoned;
  std::string remedy_if_stale;
};

// Matches the targets' labels with the catalog, then starts a new epoch in both and labels blank devices. If they do
// not match it throws std::runtime_error, having changed at most the epoch. A target that an earlier start reached
// may be down, so long as some device answers. It blocks. Requires the lock on each file target, and the
// Membership::LabelLock.
protocol::DeviceList scan_devices(ClusterCatalog& cluster_catalog, MaintenanceCatalog& maintenance,
                                  DeviceScanOptions options);

std::string jbof_of(const fabric::Address& address);
std::vector<fabric::Address> rdma_first(std::vector<fabric::Address> addresses);

template <class... Values>
[[noreturn]] void refuse(fmt::format_string<Values...> format, Values&&... values) {
  throw std::runtime_error(fmt::format(format, std::forward<Values>(values)...));
}

}  // namespace crowfly::gateway
