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

AccessKey new_access_key();
std::string random_bytes(size_t count);

// Durably, whole or not at all, and with mode 0600. Throws std::runtime_error.
void write_secret_file(const std::filesystem::path& path, const std::string& text);

}  // namespace crowfly::gateway::auth
