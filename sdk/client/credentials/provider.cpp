#include "sdk/client/credentials/provider.h"

#include "sdk/client/credentials/chain.h"

namespace crowfly::client::credentials {

Credentials FoundProvider::operator()() const {
  if (keys_error) throw Error(*keys_error);
  if (!source) return settings.credentials;
  Clock clock;
  Diagnostics diagnostics(nullptr);
  return source->get({settings, clock, diagnostics});
}

void add_endpoint_and_keys(Config& config, const Profiles& profiles) {
  FoundProvider provider;
  try {
    if (config.endpoint.empty()) config.endpoint = profiles.endpoint_of("s3");
  } catch (const Error& error) {
    provider.endpoint_error = error;
  }
  try {
    if (const std::optional<Identity> identity = find_identity(profiles)) {
      config.credentials = identity->keys;
      provider.source = identity->source;
    }
  } catch (const Error& error) {
    provider.keys_error = error;
  }
  if (!provider.source && !provider.keys_error && !provider.endpoint_error) return;
  provider.settings = config;
  config.credentials_provider = std::move(provider);
}

void settle_provider(Config& config) {
  auto* found = config.credentials_provider.target<FoundProvider>();
  if (found == nullptr) return;
  if (found->endpoint_error && config.endpoint.empty()) throw Error(*found->endpoint_error);
  const bool has_keys = !config.credentials.access_key.empty() || !config.credentials.secret_key.empty();
  if (found->keys_error && !has_keys) throw Error(*found->keys_error);
  // So that a call through the client's Config goes where the client's own fetches go.
  Config settled = config;
  settled.credentials_provider = nullptr;
  found->settings = std::move(settled);
  if (has_keys || !found->source) config.credentials_provider = nullptr;
}

}  // namespace crowfly::client::credentials
