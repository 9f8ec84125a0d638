#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/log.h"
#include "gateway/catalog/gateway_records.h"
#include "gateway/cluster/device_registry.h"
#include "gateway/repair/repair_options.h"
#include "http/server.h"
#include "layout/redundancy.h"
#include "sdk/fabric/address.h"

namespace crowfly::gateway {

// docs/reference/configuration.md describes each.
struct Settings {
  std::filesystem::path data;
  std::optional<DatabaseUrl> catalog;
  http::ServerOptions server{{"127.0.0.1", 9000}};
  std::optional<http::Endpoint> metrics_listen;
  std::vector<fabric::Address> targets;
  bool overwrite_devices = false;
  std::set<layout::DeviceId> abandoned_devices;
  TrustedJbofs trusted_jbofs;
  layout::Redundancy redundancy;
  RepairOptions repair;
  bool deallocates = true;
  std::optional<std::chrono::milliseconds> snapshot_every;
  std::filesystem::path master_key_file;
  std::filesystem::path old_master_key_file;
  bool always_encrypts = false;
  bool blocks_public_access = true;
  std::filesystem::path audit_log;
  bool replace_master_key = false;
  std::optional<std::filesystem::path> restore;  // Empty for the pool.
  bool accepts_loss = false;
  bool is_sole_catalog = false;
  std::optional<uint64_t> embedded_bytes;
  http::Endpoint embedded_listen{"127.0.0.1", 0};
  std::string host_nqn;
  std::vector<std::string> domains;
  std::string region = "us-east-1";
  std::chrono::milliseconds lease{30'000};
  std::chrono::milliseconds device_timeout{30'000};
  std::chrono::milliseconds hedge_after{50};
  daemon::LogSettings log;
};

// From flags, else CROWFLY_* variables, else a config file. Nothing if it has only printed help or the version.
// Throws std::runtime_error, naming where the bad value came from.
std::optional<Settings> read_settings(int argc, char** argv);

}  // namespace crowfly::gateway
