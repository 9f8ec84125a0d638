#pragma once

#include <string>
#include <string_view>

namespace crowfly::gateway::access {

// What a bucket's encryption setting says.
struct EncryptionRule {
  static constexpr std::string_view kCustomerKeys = "SSE-C";
  static constexpr std::string_view kNothing = "NONE";

  // The setting is a list of words.
  static EncryptionRule of(std::string_view setting);
  std::string setting() const;

  bool encrypts = false;
  bool has_bucket_key = false;  // It changes nothing without a key management service, and is kept to be read back.
  std::string_view blocked;     // One of the two above, or empty if the setting does not say.
};

}  // namespace crowfly::gateway::access
