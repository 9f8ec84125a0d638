#include "sdk/cli/common_options.h"

namespace crowfly::cli {

Config configure(const CommonOptions& options, Console& console) {
  Config config = Config::from_environment(options.profile);
  if (!options.endpoint.empty()) config.endpoint = options.endpoint;
  if (!options.region.empty()) config.region = options.region;
  if (!options.ca_bundle.empty()) config.ca_bundle = options.ca_bundle;
  if (!options.host_nqn.empty()) config.host_nqn = options.host_nqn;
  if (options.keep_alive_seconds) config.keep_alive_timeout = std::chrono::seconds(*options.keep_alive_seconds);
  if (options.device_timeout_seconds) config.device_timeout = std::chrono::seconds(*options.device_timeout_seconds);
  if (options.restart_wait_seconds) config.restart_wait = std::chrono::seconds(*options.restart_wait_seconds);
  config.engine_threads = options.engine_threads;
  config.hedge_after = std::chrono::milliseconds(options.hedge_after_ms);
  config.busy_poll = std::chrono::microseconds(options.busy_poll_us);
  config.use_attached = !options.no_attached;
  if (options.path != "auto") config.path = options.path == "direct" ? Path::direct : Path::gateway;
  if (options.consistency == "cached") config.consistency = Consistency::cached;
  config.log = [&console, verbose = options.verbose](LogLevel level, std::string_view message) {
    if (verbose || level != LogLevel::debug) console.warn(message);
  };
  return config;
}

}  // namespace crowfly::cli
