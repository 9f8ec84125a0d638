#include "sdk/client/context.h"

#include "layout/checksum.h"
#include "platform/dates.h"
#include "platform/text.h"
#include "sdk/client/credentials/provider.h"
#include "sdk/client/http/openssl_call.h"
#include "sdk/client/s3/operations.h"
#include "sdk/fabric/host_nqn.h"

namespace crowfly::client {
namespace {

constexpr size_t kMaxEngineThreads = 256;

Config checked(Config config) {
  const auto require = [](bool sound, const char* otherwise) {
    if (!sound) throw Error(ErrorKind::invalid_argument, otherwise);
  };
  credentials::settle_provider(config);
  Endpoint::parse_list(config.endpoint);
  require(
      config.credentials_provider || (!config.credentials.access_key.empty() && !config.credentials.secret_key.empty()),
      "no credentials are configured: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE to a profile "
      "that has keys, a role or a credential_process; the EC2 instance metadata service is never asked");
  require(!config.region.empty(), "the region is empty");
  require(config.connect_timeout.count() > 0 && config.stall_timeout.count() > 0 && config.device_timeout.count() > 0 &&
              config.keep_alive_timeout.count() > 0,
          "every timeout must be positive");
  require(config.hedge_after.count() >= 0 && config.hedge_after <= std::chrono::hours(24) &&
              config.busy_poll.count() >= 0 && config.busy_poll <= std::chrono::hours(24),
          "hedge_after and busy_poll must be from zero to a day");
  require(config.max_attempts > 0, "max_attempts must be at least 1");
  require(config.part_bytes >= s3::kMinPartBytes && config.part_bytes <= s3::kMaxPartBytes,
          "part_bytes must be from 5 MiB to 5 GiB");
  require(config.min_direct_write_bytes <= s3::kMaxPartBytes, "min_direct_write_bytes must be at most 5 GiB");
  require(config.engine_threads > 0 && config.engine_threads <= kMaxEngineThreads,
          "engine_threads must be from 1 to 256");
  try {
    config.host_nqn = fabric::host_nqn_for(config.host_nqn);
  } catch (const fabric::Error& error) {
    throw Error(ErrorKind::invalid_argument, error.what());
  }
  return config;
}

}  // namespace

Context::Context(Config settings, Dependencies dependencies)
    : config(checked(std::move(settings))),
      clock(dependencies.clock ? std::move(dependencies.clock) : std::make_shared<Clock>()),
      http(dependencies.http ? std::move(dependencies.http) : make_http(Endpoint::parse_list(config.endpoint), config)),
      diagnostics(config.log),
      service(config, Endpoint::parse_list(config.endpoint), *http, *clock, diagnostics),
      fallbacks(config.path, *clock, diagnostics),
      devices(config, service, fallbacks),
      layouts(config, service, devices, *clock, dependencies.renews_in_background),
      reservations(service, *clock, dependencies.renews_in_background) {
  // The first of each initialises statics, which a fork on another thread must not catch half done.
  const OpenSslCall call;
  for (const layout::Algorithm algorithm : layout::kS3Algorithms) layout::checksum(algorithm, platform::bytes_of("x"));
  platform::iso_date({});
  const layout::Cipher first(std::string(layout::kKeyBytes, '\0'));
}

}  // namespace crowfly::client
