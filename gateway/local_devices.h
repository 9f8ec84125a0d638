#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "gateway/auth/host_names.h"
#include "gateway/catalog/catalog.h"
#include "gateway/settings.h"
#include "platform/locked_file.h"
#include "target/target.h"

namespace crowfly::gateway {

// Those that were given, or else the embedded device.
std::vector<fabric::Address> targets_of(const Settings& settings);

// The devices that are files on the gateway's machine: the embedded one, or file:// targets. The gateway uses them
// through `block`, holds their locks, and exports them to clients from a target of its own.
class LocalDevices {
 public:
  // Makes the embedded device, if there are no targets and the catalog has never had a device.
  LocalDevices(const Settings& settings, ClusterCatalog& catalog);

  // Starts the embedded target, and returns the list with its URLs in place of the files'.
  protocol::DeviceList export_to_clients(protocol::DeviceList list, const auth::HostNames& host_names);

  bool has_files() const { return !locks_.empty(); }

 private:
  http::Endpoint listen_;
  std::deque<platform::LockedFile> locks_;
  std::optional<target::Target> target_;
};

}  // namespace crowfly::gateway
