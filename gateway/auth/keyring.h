// The keys of encryption at rest (docs/operating/security.md). Refusals are thrown as Error.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "gateway/catalog/records.h"

namespace crowfly::gateway {

// The keys that seal what the catalog must not hold in the clear. The master key seals these in turn, so changing that
// rewrites only them. Any thread may call it.
class Keyring {
 public:
  enum class Purpose { data_key, access_secret, session };

  Keyring() = default;
  explicit Keyring(std::map<uint64_t, std::string> keys) : keys_(std::move(keys)) {}

  std::string seal(Purpose purpose, std::string_view secret) const;  // By the last key.
  // Nothing if its key was under a master key that has been replaced.
  std::optional<std::string> unseal(Purpose purpose, std::string_view sealed) const;

  // A secret that every gateway of the cluster works out alike, and that tells nothing of these keys.
  std::string derive(std::string_view name) const;

  // By the customer's key, if there is one.
  std::string seal_data_key(std::string_view data_key, std::string_view customer_key) const;
  std::string unseal_data_key(std::string_view sealed, std::string_view customer_key) const;

 private:
  std::map<uint64_t, std::string> keys_;
};

Encryption encryption_by(std::string_view customer_key);
// Throws unless it is the key of an object or upload that has one, or is empty for one that has none.
void require_customer_key(const Encryption& encryption, std::string_view customer_key);
// Tells nothing of the bytes to whoever lacks the key, as their MD5 would.
std::string etag_under(std::string_view customer_key, const std::string& etag);

}  // namespace crowfly::gateway
