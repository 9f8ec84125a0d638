#pragma once

#include <memory>
#include <optional>

#include "sdk/client/credentials/profiles.h"
#include "sdk/client/credentials/source.h"

namespace crowfly::client::credentials {

struct Identity {
  Credentials keys;                // Unless there is a source.
  std::shared_ptr<Source> source;  // For keys that have to be fetched.
};

// Looks where botocore looks, in its order, but runs nothing and asks no server. Throws Error where botocore would, and
// where it would use a way that is not built here: going on to the next place would mean acting as someone else.
std::optional<Identity> find_identity(const Profiles& profiles);

}  // namespace crowfly::client::credentials
