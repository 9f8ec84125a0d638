#pragma once

#include <memory>
#include <optional>
#include <string>

#include "sdk/client/credentials/profiles.h"
#include "sdk/client/credentials/source.h"

namespace crowfly::client::credentials {

// What Config::from_environment puts in credentials_provider. A client recognises it by its type, because the program
// may have changed the Config since: keys that it set outrank the source, a fetch goes by the final endpoints and
// authorities, and an error about a setting counts only if the program has not given that setting itself.
struct FoundProvider {
  static const FoundProvider* of(const Config& config) { return config.credentials_provider.target<FoundProvider>(); }

  Credentials operator()() const;  // For a caller that is not a client.

  Config settings;  // What such a call goes by.
  std::shared_ptr<Source> source;
  std::optional<Error> keys_error;
  std::optional<Error> endpoint_error;
};

// Fills in the endpoint, and the keys or their provider, as far as they are configured.
void add_endpoint_and_keys(Config& config, const Profiles& profiles);

// For a client's own copy. Throws the errors that still count, and leaves a FoundProvider only if its source is to be
// used.
void settle_provider(Config& config);

}  // namespace crowfly::client::credentials
