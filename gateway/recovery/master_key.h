#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/sigv4.h"

namespace crowfly::gateway {

class ClusterCatalog;
class Keyring;

struct MasterKeyOptions {
  // Any host on the fabric can guess at the sealed copy for as long as it likes.
  static constexpr size_t kLeastSecretLength = 32;

  bool has_strong_secret() const { return root.secret.size() >= kLeastSecretLength; }

  std::filesystem::path file;
  std::filesystem::path old_file;
  bool may_replace = false;
  bool is_in_data_folder = false;
  sigv4::AccessKey root;
  bool is_secret_from_variable = false;
};

// The secret from which the keys of anchors and backups are derived, and which seals the Keyring. The catalog never has
// it in the clear.
class MasterKey {
 public:
  static constexpr size_t kBytes = 32;
  static constexpr size_t kIdBytes = 8;

  explicit MasterKey(std::string secret) : secret_(std::move(secret)) {}

  // Nothing if there is no such file. Throws std::runtime_error.
  static std::optional<MasterKey> read(const std::filesystem::path& file);
  void write(const std::filesystem::path& file) const;
  // The key in the file, which must be the one that the catalog was used with, unless that is the one in the old file,
  // or it may replace that. The file is then made if it is missing. If the devices would outlast the data folder and
  // the key would not, it is sealed under the root secret, and rotated when that changes. It blocks.
  static MasterKey of(ClusterCatalog& catalog, const MasterKeyOptions& options, bool has_outside_devices);
  Keyring open_keyring(ClusterCatalog& catalog) const;  // It blocks.

  const std::string& secret() const { return secret_; }
  std::string derive(std::string_view purpose) const { return sigv4::hmac_sha256(secret_, purpose); }
  std::string id() const { return derive("id").substr(0, kIdBytes); }  // It tells nothing of the secret.

 private:
  std::string secret_;
};

// Where a key that the gateway rotates by itself is kept, before and after it is the one in `file`.
std::filesystem::path archive_of(const std::filesystem::path& file, std::string_view key_id);

// Those in files, and those that the root secret unseals.
std::vector<MasterKey> keys_at_hand(const MasterKeyOptions& options, std::string_view sealed_keys);

}  // namespace crowfly::gateway
