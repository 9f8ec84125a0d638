#pragma once

#include <filesystem>
#include <vector>

#include "sdk/engine/engine.h"

namespace crowfly::gateway {

struct RestoreOptions {
  std::filesystem::path backup;  // A backup, or an old catalog. Empty for the newest snapshot in the pool.
  std::filesystem::path catalog;
  std::filesystem::path scratch;
  std::filesystem::path master_key_file;
  std::vector<fabric::Address> targets;
  fabric::ConnectOptions connect;
};

// Makes the file `catalog`, which must not exist, whole or not at all. It writes to no device. It blocks, and throws
// std::runtime_error.
void restore(const RestoreOptions& options);

}  // namespace crowfly::gateway
