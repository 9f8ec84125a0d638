#include "gateway/api/encryption.h"

#include "gateway/auth/keyring.h"
#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

constexpr std::string_view kKmsKeyHeader = "x-amz-server-side-encryption-aws-kms-key-id";
constexpr const char* kCustomerPrefix = "x-amz-server-side-encryption-customer-";

// No error repeats the key.
std::string customer_key_under(const std::string& prefix, const Call& call, const Fields& headers) {
  const auto algorithm = find(headers, prefix + "algorithm");
  const auto encoded = find(headers, prefix + "key");
  const auto md5 = find(headers, prefix + "key-md5");
  if (!algorithm && !encoded && !md5) return {};
  if (!call.is_over_tls()) {
    throw Error(Code::invalid_request,
                "A customer's key (SSE-C) may be sent only over HTTPS. Take this one to be exposed.");
  }
  if (!algorithm || !encoded || !md5) {
    throw Error(Code::invalid_argument, "A customer's key needs all of " + prefix + "algorithm, -key and -key-MD5.");
  }
  if (*algorithm != kAes256)
    throw Error(Code::invalid_encryption_algorithm, "The only algorithm for a customer's key is AES256.");
  std::string key = platform::from_base64(*encoded).value_or("");
  if (key.size() != layout::kKeyBytes)
    throw Error(Code::invalid_argument, "A customer's key must be 32 bytes, in base64.");
  if (platform::from_base64(*md5) != layout::checksum(layout::Algorithm::md5, platform::bytes_of(key)).digest) {
    throw Error(Code::invalid_argument, prefix + "key-MD5 is not the MD5 of the key.");
  }
  return key;
}

bool has_any_in(const Fields& headers) {
  return std::ranges::any_of(headers, [](const auto& header) { return header.first.starts_with(kEncryptionHeader); });
}

std::string named_customer_key(Call& call, const Fields& headers) {
  std::string key = customer_key_under(kCustomerPrefix, call, headers);
  const std::string name = std::string(kCustomerPrefix) + "key-md5";
  if (!key.empty() && !find(call.reply_headers, name))
    call.reply_headers.emplace_back(name, find(headers, name).value_or(""));
  return key;
}

}  // namespace

std::string customer_key_in(Call& call, const Fields& headers) {
  if (!has_any_in(headers)) return {};
  // Some clients repeat it on each part.
  const bool is_write = call.method() == "PUT" || call.method() == "POST";
  const auto algorithm = find(headers, kEncryptionHeader);
  if (find(headers, kKmsKeyHeader) || (algorithm && !(is_write && algorithm == kAes256))) {
    throw Error(Code::invalid_argument, "x-amz-server-side-encryption is only for a request that makes an object.");
  }
  return named_customer_key(call, headers);
}

std::string source_customer_key_in(const Call& call) {
  return customer_key_under("x-amz-copy-source-server-side-encryption-customer-", call, call.headers);
}

std::pair<Encryption, std::string> encryption_in(Call& call, const Fields& headers) {
  const auto algorithm = find(headers, kEncryptionHeader);
  if (has_any_in(headers)) {
    if (algorithm && find(headers, std::string(kCustomerPrefix) + "algorithm")) {
      throw invalid_argument(kEncryptionHeader, *algorithm,
                             "x-amz-server-side-encryption does not go with a customer's key.");
    }
    if (algorithm && is_kms(*algorithm))
      throw not_implemented("a key management service; use x-amz-server-side-encryption: AES256");
    if (algorithm && algorithm != kAes256)
      throw invalid_argument(kEncryptionHeader, *algorithm, "The only encryption is AES256.");
    if (find(headers, kKmsKeyHeader))
      throw Error(Code::invalid_argument, std::string(kKmsKeyHeader) + " goes only with aws:kms.");
    if (std::string key = named_customer_key(call, headers); !key.empty()) {
      require_customer_keys_allowed(call);
      Encryption encryption = encryption_by(key);
      return {std::move(encryption), std::move(key)};
    }
  }
  return {Encryption{algorithm || call.rules->encrypts ? Encryption::Kind::managed : Encryption::Kind::none}, ""};
}

void require_customer_keys_allowed(const Call& call) {
  if (call.rules->encryption.blocked != access::EncryptionRule::kCustomerKeys) return;
  throw Error(Code::access_denied, "Access Denied: the bucket's encryption setting blocks a customer's key (SSE-C).");
}

void add_encryption(Fields& headers, Encryption::Kind kind) {
  if (kind == Encryption::Kind::managed) headers.emplace_back(kEncryptionHeader, kAes256);
  if (kind == Encryption::Kind::customer) headers.emplace_back(std::string(kCustomerPrefix) + "algorithm", kAes256);
}

}  // namespace crowfly::gateway::api
