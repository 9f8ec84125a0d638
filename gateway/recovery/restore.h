#pragma once

#include <filesystem>
#include <vector>

#include "gateway/catalog/gateway_records.h"
#include "gateway/recovery/master_key.h"
#include "sdk/engine/engine.h"

namespace crowfly::gateway {

struct RestoreOptions {
  std::filesystem::path backup;  // A backup, or an old catalog. Empty for the newest snapshot in the pool.
  std::filesystem::path catalog;
  std::filesystem::path scratch;
  MasterKeyOptions keys;
  std::vector<fabric::Address> targets;
  fabric::ConnectOptions connect;
  std::optional<DatabaseUrl> database;  // In place of `catalog`.
  bool accepts_loss = false;
};

// Makes the file `catalog`, which must not exist, whole or not at all, and the master key's file if the root secret
// unseals that. It then gives the root access key too. It writes to no device: the takeover that follows fences them,
// and replays the last of the journal. It blocks, and throws std::runtime_error.
std::optional<std::string> restore(const RestoreOptions& options);

}  // namespace crowfly::gateway
