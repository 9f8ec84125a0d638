#include "gateway/recovery/seal.h"

#include <algorithm>
#include <sstream>

#include "layout/cipher.h"
#include "platform/random.h"
#include "platform/text.h"

namespace crowfly::gateway {
namespace {

constexpr char kVersion = 1;
constexpr size_t kSaltBytes = 32;
constexpr size_t kHeaderBytes = kSealMagic.size() + 1 + MasterKey::kIdBytes + kSaltBytes;
constexpr size_t kRecordBytes = 1 << 20;  // The last is shorter, so a stream that ends between two is known to be cut.
using layout::kTagBytes;

}  // namespace

Sealer::Sealer(const MasterKey& master, std::istream& plain, uint64_t plain_bytes)
    : plain_(plain),
      plain_left_(plain_bytes),
      size_(kHeaderBytes + plain_bytes + (plain_bytes / kRecordBytes + 1) * kTagBytes),
      record_(std::string(kSealMagic) + kVersion + master.id() + platform::random_bytes(kSaltBytes)),
      unread_(record_) {
  key_ = master.derive(record_);
}

void Sealer::read(std::span<std::byte> buffer) {
  while (!buffer.empty()) {
    if (unread_.empty()) {
      const size_t size = std::min<uint64_t>(plain_left_, kRecordBytes);
      record_.resize(size);
      if (!plain_.read(record_.data(), size)) throw std::runtime_error("cannot read what is to be encrypted");
      const auto body = std::as_writable_bytes(std::span(record_));
      const layout::Tag tag = layout::Cipher(key_).encrypt(records_++, body, body.data());
      record_ += platform::chars_of(tag);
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
  const auto body = std::as_writable_bytes(std::span(pending_)).first(pending_.size() - kTagBytes);
  layout::Tag tag{};
  pending_.copy(reinterpret_cast<char*>(tag.data()), kTagBytes, body.size());
  if (!layout::Cipher(key_).decrypt(records_++, body, tag, body.data())) throw BrokenSeal("is damaged, or cut short");
  plain_.write(pending_.data(), body.size());
}

const MasterKey& key_of(std::string_view sealed, const std::vector<MasterKey>& keys) {
  if (keys.empty()) throw BrokenSeal("needs the master key");
  const std::string_view id = sealed.substr(std::min(sealed.size(), kSealMagic.size() + 1), MasterKey::kIdBytes);
  const auto found = std::ranges::find(keys, id, &MasterKey::id);
  return found == keys.end() ? keys.front() : *found;  // Which will say what is wrong.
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
