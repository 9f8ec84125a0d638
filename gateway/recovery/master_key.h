#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace crowfly::gateway {

class ClusterCatalog;
class Keyring;

// The secret from which the keys of snapshots and backups are derived, and which seals the Keyring. It is never in the
// catalog.
class MasterKey {
 public:
  static constexpr size_t kBytes = 32;
  static constexpr size_t kIdBytes = 8;

  explicit MasterKey(std::string secret) : secret_(std::move(secret)) {}

  // Nothing if there is no such file. Throws std::runtime_error.
  static std::optional<MasterKey> read(const std::filesystem::path& file);
  // The key in `file`, which must be the one that the catalog was used with, unless that is the one in `old_file`, or
  // it `may_replace` that. The file is then made if it is missing. It blocks.
  static MasterKey of(ClusterCatalog& catalog, const std::filesystem::path& file, const std::filesystem::path& old_file,
                      bool may_replace);
  Keyring open_keyring(ClusterCatalog& catalog) const;  // It blocks.

  std::string derive(std::string_view purpose) const;
  std::string id() const { return derive("id").substr(0, kIdBytes); }  // It tells nothing of the secret.

 private:
  std::string secret_;
};

}  // namespace crowfly::gateway
