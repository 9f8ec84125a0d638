#pragma once

#include <filesystem>
#include <string>

namespace crowfly::gateway::auth {

struct AccessKey {
  std::string id;
  std::string secret;
};

// From CROWFLY_ROOT_ACCESS_KEY and CROWFLY_ROOT_SECRET_KEY, or else from the folder's root-key file, which is made if
// it is missing. Throws std::runtime_error.
AccessKey load_root_key(const std::filesystem::path& data_folder);

std::string random_bytes(size_t count);

}  // namespace crowfly::gateway::auth
