#pragma once

#include <memory>
#include <optional>

#include "gateway/auth/host_names.h"
#include "gateway/cluster/membership.h"
#include "gateway/cluster/targets.h"
#include "gateway/local_devices.h"
#include "gateway/recovery/takeover.h"
#include "gateway/settings.h"
#include "gateway/space/own_controllers.h"
#include "protocol/sigv4.h"
#include "sdk/engine/engine.h"
#include "sdk/engine/suspects.h"

namespace crowfly::gateway {

// Opens or restores the catalog, rolls it forward, joins the cluster, matches the devices with the catalog and starts
// an epoch, in the order of its members. Whatever must correct the catalog before anything is built on it belongs here.
// It blocks, and throws std::runtime_error.
struct Startup {
  Startup(const Settings& settings, const sigv4::AccessKey& root_key, const std::string& url);

  std::string key_trouble() const;  // Should there be a journal. Empty if a restore could get the master key.

  OwnControllers own_controllers;
  engine::Suspects suspects;
  const engine::Options engine_options;
  const std::filesystem::path scratch;
  const Targets targets;
  const MasterKeyOptions keys;
  Takeover takeover;
  const std::unique_ptr<Catalog> catalog;
  auth::HostNames host_names;  // The embedded target asks it for as long as that runs.
  LocalDevices local_devices;
  const bool has_outside_devices;
  Membership membership;
  std::optional<Membership::LabelLock> labels;  // Until the constructor ends: gateways start one at a time.
  const MasterKey master_key;
  protocol::DeviceList devices;
};

// These leave a file in the data folder, so that its old catalog is not served from by mistake.
void note_displaced(const Settings& settings);
void note_catalog_moved(const Settings& settings, const std::string& database);

}  // namespace crowfly::gateway
