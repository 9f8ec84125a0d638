#include "sdk/client/credentials/provider.h"

#include "sdk/client/credentials/chain.h"

namespace crowfly::client::credentials {

Credentials FoundProvider::operator()() const {
  if (keys_error) throw Error(*keys_error);
  if (!source) return as_found.credentials;
  Clock clock;
  Diagnostics diagnostics(nullptr);
  return source->get({as_found, clock, diagnostics});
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
  provider.as_found = config;
  config.credentials_provider = std::move(provider);
}

void settle_provider(Config& config) {
  const FoundProvider* found = FoundProvider::of(config);
  if (found == nullptr) return;
  if (found->endpoint_error && config.endpoint.empty()) throw Error(*found->endpoint_error);
  const bool has_keys = !config.credentials.access_key.empty() || !config.credentials.secret_key.empty();
  if (found->keys_error && !has_keys) throw Error(*found->keys_error);
  if (has_keys || !found->source) config.credentials_provider = nullptr;
}

}  // namespace crowfly::client::credentials
