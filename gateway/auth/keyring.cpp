#include "gateway/auth/keyring.h"

#include "layout/binary.h"
#include "platform/random.h"
#include "platform/text.h"
#include "protocol/key_wrap.h"
#include "protocol/sigv4.h"

namespace crowfly::gateway {
namespace {

constexpr size_t kCheckBytes = 16;
constexpr uint64_t kByCustomer = 0;  // In place of a wrapping key's number.

std::string_view name_of(Keyring::Purpose purpose) {
  if (purpose == Keyring::Purpose::session) return "session";
  return purpose == Keyring::Purpose::data_key ? "data key" : "secret";
}

std::string sealed_by(uint64_t number, std::string_view key, Keyring::Purpose purpose, std::string_view secret) {
  layout::BinaryWriter out;
  out.number(number);
  out.string(protocol::wrap(key, name_of(purpose), secret));
  return out.take();
}

std::string key_check(std::string_view customer_key, std::string_view salt) {
  return std::string(salt) + protocol::salted_key(customer_key, "check", salt).substr(0, kCheckBytes);
}

}  // namespace

std::string Keyring::seal(Purpose purpose, std::string_view secret) const {
  if (keys_.empty()) throw Error(Code::internal_error, "There is no master key.");
  return sealed_by(keys_.rbegin()->first, keys_.rbegin()->second, purpose, secret);
}

std::string Keyring::derive(std::string_view name) const {
  if (keys_.empty()) throw Error(Code::internal_error, "There is no master key.");
  // In two steps, so that no name can spell a purpose and a salt.
  return sigv4::hmac_sha256(sigv4::hmac_sha256(keys_.rbegin()->second, "derived"), name);
}

std::optional<std::string> Keyring::unseal(Purpose purpose, std::string_view sealed) const {
  layout::BinaryReader in(sealed);
  const auto key = keys_.find(in.number());
  if (key == keys_.end()) return std::nullopt;
  auto secret = protocol::unwrap(key->second, name_of(purpose), in.string());
  if (!secret) throw Error(Code::internal_error, "A sealed key in the catalog is damaged.");
  return secret;
}

std::string Keyring::seal_data_key(std::string_view data_key, std::string_view customer_key) const {
  if (customer_key.empty()) return seal(Purpose::data_key, data_key);
  return sealed_by(kByCustomer, customer_key, Purpose::data_key, data_key);
}

std::string Keyring::unseal_data_key(std::string_view sealed, std::string_view customer_key) const {
  auto key = customer_key.empty()
                 ? unseal(Purpose::data_key, sealed)
                 : Keyring({{kByCustomer, std::string(customer_key)}}).unseal(Purpose::data_key, sealed);
  if (key) return std::move(*key);
  throw Error(Code::internal_error,
              "The object was encrypted under a master key that has been replaced. Start the gateway once with that "
              "key as --old-master-key-file.");
}

Encryption encryption_by(std::string_view customer_key) {
  return {Encryption::Kind::customer, key_check(customer_key, platform::random_bytes(protocol::kSaltBytes))};
}

void require_customer_key(const Encryption& encryption, std::string_view customer_key) {
  if (encryption.kind != Encryption::Kind::customer) {
    if (customer_key.empty()) return;
    throw Error(Code::invalid_request,
                "A customer's key was given, but the object or upload is not encrypted with one.");
  }
  if (customer_key.empty()) {
    throw Error(Code::invalid_request,
                "The object or upload is encrypted with a customer's key (SSE-C); give that key.");
  }
  const std::string_view check = encryption.key_check;
  if (platform::same_secret(key_check(customer_key, check.substr(0, protocol::kSaltBytes)), check)) return;
  throw Error(Code::invalid_argument, "The customer's key is not the one that the object or upload is encrypted with.");
}

std::string etag_under(std::string_view customer_key, const std::string& etag) {
  return platform::to_hex(protocol::salted_key(customer_key, "etag", etag).substr(0, kCheckBytes));
}

}  // namespace crowfly::gateway
