// AES-256-GCM, as docs/reference/formats.md applies it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

struct evp_cipher_ctx_st;

namespace crowfly::layout {

inline constexpr std::string_view kCipherName = "aes-256-gcm";
inline constexpr size_t kKeyBytes = 32;
inline constexpr size_t kTagBytes = 16;
using Tag = std::array<std::byte, kTagBytes>;

// A chunk's number is its nonce, so a key must never encrypt two chunks with one number. `out` has room for the chunk,
// and may be where it is.
class Cipher {
 public:
  explicit Cipher(std::string_view key);  // Requires kKeyBytes.

  Tag encrypt(uint64_t number, std::span<const std::byte> chunk, std::byte* out);
  [[nodiscard]] bool decrypt(uint64_t number, std::span<const std::byte> chunk, Tag tag, std::byte* out);

 private:
  bool apply(bool encrypts, uint64_t number, std::span<const std::byte> chunk, std::byte* out);

  std::unique_ptr<evp_cipher_ctx_st, void (*)(evp_cipher_ctx_st*)> context_;
};

}  // namespace crowfly::layout
