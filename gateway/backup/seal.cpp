#include "gateway/backup/seal.h"

#include <openssl/evp.h>

#include <array>
#include <boost/endian/conversion.hpp>
#include <memory>
#include <sstream>

#include "gateway/auth/root_key.h"

namespace crowfly::gateway {
namespace {

constexpr char kVersion = 1;
constexpr size_t kSaltBytes = 32;
constexpr size_t kHeaderBytes = kSealMagic.size() + 1 + MasterKey::kIdBytes + kSaltBytes;
constexpr size_t kRecordBytes = 1 << 20;  // The last is shorter, so a stream that ends between two is known to be cut.
constexpr size_t kTagBytes = 16;

enum class Direction { decrypt = 0, encrypt = 1 };

// In place. The record ends in its tag. False if that is wrong.
bool apply_cipher(Direction direction, const std::string& key, uint64_t number, std::string& record) {
  std::array<unsigned char, 12> nonce{};
  boost::endian::store_little_u64(nonce.data(), number);
  auto* bytes = reinterpret_cast<unsigned char*>(record.data());
  const int size = static_cast<int>(record.size() - kTagBytes);
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> cipher(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  const auto tag = [&](int control) {
    return EVP_CIPHER_CTX_ctrl(cipher.get(), control, kTagBytes, bytes + size) == 1;
  };
  int written = 0;
  return cipher &&
         EVP_CipherInit_ex(cipher.get(), EVP_aes_256_gcm(), nullptr, reinterpret_cast<const unsigned char*>(key.data()),
                           nonce.data(), static_cast<int>(direction)) == 1 &&
         EVP_CipherUpdate(cipher.get(), bytes, &written, bytes, size) == 1 &&
         (direction == Direction::encrypt || tag(EVP_CTRL_GCM_SET_TAG)) &&
         EVP_CipherFinal_ex(cipher.get(), bytes + size, &written) == 1 &&
         (direction == Direction::decrypt || tag(EVP_CTRL_GCM_GET_TAG));
}

}  // namespace

Sealer::Sealer(const MasterKey& master, std::istream& plain, uint64_t plain_bytes)
    : plain_(plain),
      plain_left_(plain_bytes),
      size_(kHeaderBytes + plain_bytes + (plain_bytes / kRecordBytes + 1) * kTagBytes),
      record_(std::string(kSealMagic) + kVersion + master.id() + auth::random_bytes(kSaltBytes)),
      unread_(record_) {
  key_ = master.derive(record_);
}

void Sealer::read(std::span<std::byte> buffer) {
  while (!buffer.empty()) {
    if (unread_.empty()) {
      const size_t size = std::min<uint64_t>(plain_left_, kRecordBytes);
      record_.resize(size + kTagBytes);
      if (!plain_.read(record_.data(), size)) throw std::runtime_error("cannot read what is to be encrypted");
      if (!apply_cipher(Direction::encrypt, key_, records_++, record_))
        throw std::runtime_error("OpenSSL cannot encrypt");
      plain_left_ -= size;
      unread_ = record_;
    }
    const size_t count = unread_.copy(reinterpret_cast<char*>(buffer.data()), buffer.size());
    unread_.remove_prefix(count);
    buffer = buffer.subspan(count);
  }
}

void Unsealer::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t wanted = key_.empty() ? kHeaderBytes : kRecordBytes + kTagBytes;
    const std::string_view taken = bytes.substr(0, wanted - pending_.size());
    pending_.append(taken);
    bytes.remove_prefix(taken.size());
    if (pending_.size() < wanted) return;
    key_.empty() ? open_header() : open_record();
    pending_.clear();
  }
}

void Unsealer::finish() {
  if (key_.empty() || pending_.size() < kTagBytes) throw BrokenSeal("is cut short");
  open_record();
}

void Unsealer::open_header() {
  if (!pending_.starts_with(kSealMagic)) throw BrokenSeal("is damaged");
  if (pending_[kSealMagic.size()] != kVersion) throw BrokenSeal("needs a later release of Crowfly");
  if (pending_.substr(kSealMagic.size() + 1, MasterKey::kIdBytes) != master_.id()) {
    throw BrokenSeal("was made with another master key");
  }
  key_ = master_.derive(pending_);
}

void Unsealer::open_record() {
  if (!apply_cipher(Direction::decrypt, key_, records_++, pending_)) throw BrokenSeal("is damaged, or cut short");
  plain_.write(pending_.data(), pending_.size() - kTagBytes);
}

std::string seal(const MasterKey& master, const std::string& plain) {
  std::istringstream in(plain);
  Sealer sealer(master, in, plain.size());
  std::string sealed(sealer.size(), '\0');
  sealer.read(std::as_writable_bytes(std::span(sealed)));
  return sealed;
}

std::string unseal(const MasterKey& master, std::string_view sealed) {
  std::ostringstream out;
  Unsealer unsealer(master, out);
  unsealer.write(sealed);
  unsealer.finish();
  return out.str();
}

}  // namespace crowfly::gateway
