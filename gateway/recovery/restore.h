#pragma once

#include <filesystem>
#include <vector>

#include "gateway/catalog/gateway_records.h"
#include "sdk/engine/engine.h"

namespace crowfly::gateway {

struct RestoreOptions {
  std::filesystem::path backup;  // A backup, or an old catalog. Empty for the newest snapshot in the pool.
  std::filesystem::path catalog;
  std::filesystem::path scratch;
  std::filesystem::path master_key_file;
  std::vector<fabric::Address> targets;
  fabric::ConnectOptions connect;
  std::optional<DatabaseUrl> database;  // In place of `catalog`.
};

// Makes the file `catalog`, which must not exist, whole or not at all. It writes to no device. It blocks, and throws
// std::runtime_error.
void restore(const RestoreOptions& options);

// Makes the catalog in `database`, which has lost commits, fit to serve as it stands. Otherwise it is as restore().
void restore_in_place(const RestoreOptions& options);

}  // namespace crowfly::gateway
