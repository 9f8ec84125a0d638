#include "sidecar/serve.h"

#include <prometheus/registry.h>
#include <spdlog/spdlog.h>

#include "sdk/client/context.h"
#include "sidecar/monitor.h"

namespace crowfly::sidecar {
namespace {

constexpr size_t kLayoutCacheBytes = 8 << 20;  // For all the keys.

void log_for_sdk(LogLevel level, std::string_view message) {
  const auto as = level == LogLevel::warning ? spdlog::level::warn
                  : level == LogLevel::info  ? spdlog::level::info
                                             : spdlog::level::debug;
  spdlog::log(as, "{}", message);
}

// What no setting gave comes from the environment and the profile, as for the crowfly command.
Config config_for(const Settings& settings, const std::string& profile) {
  const Config found = Config::from_environment(profile);
  Config config = settings.client;
  config.credentials = found.credentials;
  config.credentials_provider = found.credentials_provider;
  for (const auto field : {&Config::endpoint, &Config::region, &Config::ca_bundle, &Config::host_nqn}) {
    if ((config.*field).empty()) config.*field = found.*field;
  }
  config.layout_cache_bytes = kLayoutCacheBytes / settings.profiles.size();
  config.log = log_for_sdk;
  return config;
}

Contexts hold_keys(const Settings& settings) {
  Contexts keys;
  for (const std::string& profile : settings.profiles) {
    keys.push_back(std::make_shared<client::Context>(config_for(settings, profile)));
    if (keys.back()->config.endpoint != keys.front()->config.endpoint) {
      throw std::runtime_error("the profiles name different endpoints; a sidecar serves one cluster");
    }
  }
  return keys;
}

}  // namespace

void serve(const Settings& settings, const daemon::Process& process) {
  prometheus::Registry registry;
  const Contexts keys = hold_keys(settings);
  SharedCache cache(settings.sharing, keys, registry);
  std::vector<std::string> served = cache.addresses();

  std::optional<s3::LocalEndpoint> endpoint;
  try {
    if (settings.serves_s3 != Wish::no)
      served.insert(served.begin(), "S3 at " + endpoint.emplace(settings.s3, keys, registry).url());
  } catch (const http::CannotListen& error) {
    // Prometheus's node exporter has the same port, and a mount should not fail for that.
    if (settings.serves_s3 == Wish::yes) throw;
    spdlog::warn("there is no local S3 endpoint: {} with --listen", error.what());
  }

  std::optional<mount::Mounts> mounts;
  mount::Options mounting = settings.mounts;
  mounting.take_from_cache = std::bind_front(&SharedCache::shrink, &cache);
  if (!mounting.points.empty()) mounts.emplace(mounting, keys.front(), registry);
  for (const mount::MountPoint& point : settings.mounts.points)
    served.push_back(fmt::format("{} at {}", point.url(), point.folder.string()));

  std::optional<Monitor> monitor;
  if (settings.metrics_listen) {
    served.push_back(fmt::format("metrics at {}/metrics", monitor.emplace(*settings.metrics_listen, registry).url()));
  }
  process.wait_for_stop(fmt::format("{}", fmt::join(served, ", ")));
}

}  // namespace crowfly::sidecar
