#include "sidecar/settings.h"

#include "daemon/settings.h"
#include "platform/path.h"
#include "platform/quantities.h"

namespace crowfly::sidecar {
namespace {

using daemon::count;
using daemon::duration;
using daemon::Shape;
using platform::expand_path;
using std::chrono::milliseconds;

std::vector<daemon::Setting> describe(Settings& to) {
  using Text = const std::string&;
  return {
      {"endpoint-url", "URL", "The gateway, or several as URL,URL (CROWFLY_ENDPOINTS or AWS_ENDPOINT_URL).",
       [&](Text text) { to.client.endpoint = text; }},
      {"profile", "NAME",
       "A profile of ~/.aws whose key it holds; repeat it for each. Mounts use the first (the usual key).",
       [&](Text text) { to.profiles.push_back(text); }, Shape::list},
      {"region", "NAME", "The region to sign for (the profile's, or us-east-1).",
       [&](Text text) { to.client.region = text; }},
      {"ca-bundle", "FILE", "The authorities to trust for an HTTPS gateway (the system's).",
       [&](Text text) { to.client.ca_bundle = expand_path(text); }},
      {"metrics-listen", "HOST:PORT", "Where to serve Prometheus's /metrics (nowhere).",
       [&](Text text) { to.metrics_listen = http::Endpoint::parse(text); }},
      {"host-nqn", "NQN", "This node's name, for targets with allow lists; node for /etc/nvme/hostnqn's (random).",
       [&](Text text) { to.client.host_nqn = text; }},
      {"engine-threads", "N", "For each key, the threads that move and verify bytes (2).",
       [&](Text text) { to.client.engine_threads = count(text, 256); }},
      {"device-timeout", "TIME", "How long an NVMe command may take before its connection is given up (30s).",
       [&](Text text) { to.client.device_timeout = duration(text, milliseconds(100)); }},
      {"restart-wait", "TIME", "How long calls wait for a gateway that refuses connections (60s).",
       [&](Text text) { to.client.restart_wait = duration(text, milliseconds(0)); }},
  };
}

}  // namespace

std::optional<Settings> read_settings(int argc, char** argv) {
  Settings settings;
  const daemon::Program program{
      .name = "crowfly-sidecar",
      .purpose = "Gives a node's programs the direct path: a local S3 endpoint, mounts, and a shared cache.",
      .variable_prefix = "CROWFLY_SIDECAR_",
      .footer =
          "Defaults are in brackets. Each flag has a variable, such as CROWFLY_SIDECAR_LISTEN; a flag wins over its\n"
          "variable, and that over the config file. It finds the gateway and its key as the crowfly command does."};
  if (!daemon::apply_settings(program, describe(settings), settings.log, argc, argv)) return std::nullopt;
  if (settings.profiles.empty()) settings.profiles.emplace_back();
  return settings;
}

}  // namespace crowfly::sidecar
