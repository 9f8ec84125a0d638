#pragma once

#include <optional>
#include <string>
#include <vector>

#include "crowfly/config.h"
#include "daemon/log.h"
#include "sidecar/mount/mount.h"
#include "sidecar/peers/shared_cache.h"
#include "sidecar/s3/local_endpoint.h"

namespace crowfly::sidecar {

enum class Wish : uint8_t { if_possible, yes, no };

struct Settings {
  Config client{.region = ""};        // Without its keys. What is empty comes from the environment.
  std::vector<std::string> profiles;  // One for each key, and at least one. An empty one stands for the default.
  SharingOptions sharing;
  Wish serves_s3 = Wish::if_possible;
  s3::Options s3;
  std::optional<http::Endpoint> metrics_listen;
  mount::Options mounts;
  daemon::LogSettings log;
};

// Nothing after --help or --version. Throws std::runtime_error.
std::optional<Settings> read_settings(int argc, char** argv);

}  // namespace crowfly::sidecar
