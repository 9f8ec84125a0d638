#pragma once

#include <optional>
#include <string>

#include "crowfly/config.h"
#include "sdk/cli/console.h"

namespace crowfly::cli {

inline constexpr const char* kCommonHelp = R"(Options for every command, before or after its name:
  --endpoint-url URL   The server, or gateways as URL,URL; by default CROWFLY_ENDPOINTS or AWS_ENDPOINT_URL
  --profile NAME       A profile of ~/.aws/credentials and ~/.aws/config
  --region NAME        By default AWS_REGION, or us-east-1
  --ca-bundle FILE     The authorities to trust for HTTPS; by default AWS_CA_BUNDLE
  --path PATH          How bytes travel: auto (the default), direct (or fail), or gateway
  --consistency LEVEL  strong (the default), or cached: reads may be one lease stale
  --host-nqn NQN       This host's name, for allow lists; node for /etc/nvme/hostnqn's
  --keep-alive SECONDS How long targets keep this host's connections if it falls silent (30)
  --device-timeout S   The most seconds that one NVMe command may take (30)
  --restart-wait S     The most seconds to wait for a gateway that is restarting (60)
  --engine-threads N   Threads that move and verify bytes (2)
  --hedge-after MS     The least that a read waits for a slow device; 0 for ever (50)
  --busy-poll US       How long those threads look for work before they sleep (0)
  --no-attached        Open controllers even where crowfly attach has
  --json               One JSON object on each line; errors go to standard error
  -q, --quiet          No progress, and no line for each file
  -v, --verbose        Show each retry

Keys come from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the profile.)";

struct CommonOptions {
  std::string endpoint;
  std::string profile;
  std::string region;
  std::string ca_bundle;
  std::string host_nqn;
  std::optional<unsigned> keep_alive_seconds;
  std::optional<unsigned> device_timeout_seconds;
  std::optional<unsigned> restart_wait_seconds;
  size_t engine_threads = Config().engine_threads;
  int64_t hedge_after_ms = Config().hedge_after.count();
  int64_t busy_poll_us = 0;
  bool no_attached = false;
  std::string path = "auto";
  std::string consistency = "strong";
  Console::Options console;
  bool verbose = false;
};

// These options over the environment's. It logs to the console.
Config configure(const CommonOptions& options, Console& console);

}  // namespace crowfly::cli
