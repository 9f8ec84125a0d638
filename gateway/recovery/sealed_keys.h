#pragma once

// Master keys under the root secret, by a slow derivation (docs/reference/formats.md).

#include "gateway/recovery/master_key.h"

namespace crowfly::gateway {

struct UnsealedKeys {
  std::string root_access_key;
  std::vector<MasterKey> keys;  // The current one, and any that it has just replaced.
};

std::string seal_keys(const sigv4::AccessKey& root, const std::vector<MasterKey>& keys);
std::optional<UnsealedKeys> unseal_keys(std::string_view root_secret, std::string_view sealed);  // Unless it is wrong.

}  // namespace crowfly::gateway
