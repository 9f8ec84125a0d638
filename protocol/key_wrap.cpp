#include "protocol/key_wrap.h"

#include "layout/cipher.h"
#include "platform/random.h"
#include "platform/text.h"
#include "protocol/sigv4.h"

namespace crowfly::protocol {

std::string salted_key(std::string_view key, std::string_view purpose, std::string_view salt) {
  return sigv4::hmac_sha256(key, std::string(purpose).append(salt));
}

std::string wrap(std::string_view key, std::string_view purpose, std::string_view secret) {
  const std::string salt = platform::random_bytes(kSaltBytes);
  std::string body(secret.size(), '\0');
  const layout::Tag tag = layout::Cipher(salted_key(key, purpose, salt))
                              .encrypt(0, platform::bytes_of(secret), reinterpret_cast<std::byte*>(body.data()));
  return salt + std::string(platform::chars_of(tag)) + body;
}

std::optional<std::string> unwrap(std::string_view key, std::string_view purpose, std::string_view wrapped) {
  layout::Tag tag{};
  if (wrapped.size() < kSaltBytes + tag.size()) return std::nullopt;
  wrapped.copy(reinterpret_cast<char*>(tag.data()), tag.size(), kSaltBytes);
  std::string secret(wrapped.substr(kSaltBytes + tag.size()));
  const bool is_intact = layout::Cipher(salted_key(key, purpose, wrapped.substr(0, kSaltBytes)))
                             .decrypt(0, platform::bytes_of(secret), tag, reinterpret_cast<std::byte*>(secret.data()));
  return is_intact ? std::optional(std::move(secret)) : std::nullopt;
}

}  // namespace crowfly::protocol
