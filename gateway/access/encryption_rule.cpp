#include "gateway/access/encryption_rule.h"

#include "platform/text.h"

namespace crowfly::gateway::access {
namespace {

constexpr std::string_view kEncrypts = "AES256";
constexpr std::string_view kBucketKey = "bucket-key";

}  // namespace

EncryptionRule EncryptionRule::of(std::string_view setting) {
  EncryptionRule rule;
  for (const std::string_view word : platform::split_list(setting, ',')) {
    rule.encrypts |= word == kEncrypts;
    rule.has_bucket_key |= word == kBucketKey;
    if (word == kCustomerKeys) rule.blocked = kCustomerKeys;
    if (word == kNothing) rule.blocked = kNothing;
  }
  return rule;
}

std::string EncryptionRule::setting() const {
  std::string words(encrypts ? kEncrypts : "");
  if (has_bucket_key) words.append(",").append(kBucketKey);
  if (!blocked.empty()) words.append(",").append(blocked);
  return words;
}

}  // namespace crowfly::gateway::access
