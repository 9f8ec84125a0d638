#include "sdk/client/config.h"

#include "platform/process.h"
#include "sdk/client/credentials/provider.h"

namespace crowfly {
namespace {

using client::credentials::Variables;

std::string first_of(std::initializer_list<std::string> values) {
  for (const std::string& value : values) {
    if (!value.empty()) return value;
  }
  return {};
}

Config find_config(const std::string& profile_name, Variables variables) {
  using platform::variable;
  const client::credentials::Profiles profiles(profile_name, variables);
  const client::credentials::Profile& profile = profiles.chosen();
  // Without these two, only the keys are in doubt, and the program may have its own.
  if (!profile.name.empty() && profile.name != "default") profiles.check_chosen();

  Config config;
  if (variables != Variables::none) config.endpoint = variable("CROWFLY_ENDPOINTS");
  config.region =
      first_of({variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"), profile.text("region"), config.region});
  config.ca_bundle = client::credentials::expanded(first_of({variable("AWS_CA_BUNDLE"), profile.text("ca_bundle")}));
  config.host_nqn = variable("CROWFLY_HOST_NQN");
  config.sidecar_socket = variable("CROWFLY_SIDECAR_SOCKET");
  add_endpoint_and_keys(config, profiles);
  return config;
}

}  // namespace

Config Config::from_environment(const std::string& profile) {
  return find_config(profile, profile.empty() ? Variables::all : Variables::not_for_keys);
}

Config client::config_of_other_server(const std::string& profile) { return find_config(profile, Variables::none); }

}  // namespace crowfly
