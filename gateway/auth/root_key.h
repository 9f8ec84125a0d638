#pragma once

#include <filesystem>
#include <string>

#include "protocol/sigv4.h"

namespace crowfly::gateway::auth {

// From CROWFLY_ROOT_ACCESS_KEY and CROWFLY_ROOT_SECRET_KEY, or else from the folder's root-key file, which is made if
// it is missing. The secret alone will do if it is the file's, or with `may_lack_id`. Throws std::runtime_error.
sigv4::AccessKey load_root_key(const std::filesystem::path& data_folder, bool may_lack_id = false);
void store_root_key(const std::filesystem::path& data_folder, const sigv4::AccessKey& key);

sigv4::AccessKey new_access_key();

// Durably, whole or not at all, and with mode 0600. Throws std::runtime_error.
void write_secret_file(const std::filesystem::path& path, const std::string& text);

}  // namespace crowfly::gateway::auth
