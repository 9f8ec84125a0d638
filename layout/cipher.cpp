#include "layout/cipher.h"

#include <openssl/evp.h>

#include <boost/endian/conversion.hpp>
#include <stdexcept>

namespace crowfly::layout {

Cipher::Cipher(std::string_view key) : context_(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free) {
  static const EVP_CIPHER* const kAlgorithm = EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr);  // That takes a lock.
  const auto* bytes = reinterpret_cast<const unsigned char*>(key.data());
  if (key.size() != kKeyBytes || !context_ ||
      EVP_EncryptInit_ex(context_.get(), kAlgorithm, nullptr, bytes, nullptr) != 1) {
    throw std::runtime_error("OpenSSL cannot set up AES-256-GCM");
  }
}

bool Cipher::apply(bool encrypts, uint64_t number, std::span<const std::byte> chunk, std::byte* out) {
  std::array<unsigned char, 12> nonce{};
  boost::endian::store_little_u64(nonce.data(), number);
  int written = 0;
  return EVP_CipherInit_ex(context_.get(), nullptr, nullptr, nullptr, nonce.data(), encrypts ? 1 : 0) == 1 &&
         EVP_CipherUpdate(context_.get(), reinterpret_cast<unsigned char*>(out), &written,
                          reinterpret_cast<const unsigned char*>(chunk.data()), static_cast<int>(chunk.size())) == 1;
}

Tag Cipher::encrypt(uint64_t number, std::span<const std::byte> chunk, std::byte* out) {
  Tag tag{};
  int written = 0;
  if (!apply(true, number, chunk, out) ||
      EVP_CipherFinal_ex(context_.get(), reinterpret_cast<unsigned char*>(out), &written) != 1 ||
      EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_GCM_GET_TAG, kTagBytes, tag.data()) != 1) {
    throw std::runtime_error("OpenSSL cannot encrypt");
  }
  return tag;
}

bool Cipher::decrypt(uint64_t number, std::span<const std::byte> chunk, Tag tag, std::byte* out) {
  int written = 0;
  return apply(false, number, chunk, out) &&
         EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_GCM_SET_TAG, kTagBytes, tag.data()) == 1 &&
         EVP_CipherFinal_ex(context_.get(), reinterpret_cast<unsigned char*>(out), &written) == 1;
}

}  // namespace crowfly::layout
