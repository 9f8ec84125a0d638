#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "gateway/catalog/catalog.h"
#include "gateway/cluster/device_registry.h"
#include "gateway/cluster/membership.h"

namespace crowfly::gateway {

// Raises the epoch while the catalog changes, so that a copy of the catalog, or of a device, is soon known to be old.
// Its visits also bring the registry each device's health.
class EpochKeeper {
 public:
  // `taken_over` is told if a label shows that another gateway has started on a copy of the catalog.
  // Requires that nothing has been written since the device scan. It blocks.
  EpochKeeper(ClusterCatalog& cluster, MaintenanceCatalog& maintenance, Membership& membership,
              DeviceRegistry& registry, fabric::ConnectOptions connect,
              std::function<void(const std::string& evidence)> taken_over);

  // Blocks its thread, which may be any. A device that cannot be reached is passed over.
  // Of several gateways only the leader raises it, unless it is urgent.
  Task<> run_once(bool is_urgent = false);

 private:
  // Each device's epoch, if it can be reached. With `new_epoch`, it writes that first, unless the label is
  // behind its floor.
  std::vector<std::optional<uint64_t>> visit_labels(std::optional<uint64_t> new_epoch) const;
  std::optional<uint64_t> visit_label(const protocol::Device& device, std::optional<uint64_t> new_epoch) const;

  std::mutex running_;
  ClusterCatalog& cluster_;
  MaintenanceCatalog& maintenance_;
  Membership& membership_;
  DeviceRegistry& registry_;
  protocol::DeviceList devices_;
  // A label below this shows lost writes that the catalog does not know of yet, and a new one would hide them.
  std::map<layout::DeviceId, uint64_t> floors_;
  fabric::ConnectOptions connect_;
  const std::function<void(const std::string&)> taken_over_;
  uint64_t changes_;  // The catalog's count, when an epoch last reached a label.
};

}  // namespace crowfly::gateway
