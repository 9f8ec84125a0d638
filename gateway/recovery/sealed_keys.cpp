#include "gateway/recovery/sealed_keys.h"

#include <openssl/evp.h>

#include "layout/binary.h"
#include "platform/random.h"
#include "protocol/key_wrap.h"

namespace crowfly::gateway {
namespace {

constexpr char kFormat = 1;
constexpr size_t kStretchSaltBytes = 16;
constexpr std::string_view kSealPurpose = "master keys";

std::string stretched(std::string_view secret, std::string_view salt) {
  std::string key(MasterKey::kBytes, '\0');
  if (EVP_PBE_scrypt(secret.data(), secret.size(), reinterpret_cast<const unsigned char*>(salt.data()), salt.size(),
                     /*N=*/1 << 14, /*r=*/8, /*p=*/1, /*maxmem=*/0, reinterpret_cast<unsigned char*>(key.data()),
                     key.size()) != 1) {
    throw std::runtime_error("cannot derive a key from the root secret");
  }
  return key;
}

}  // namespace

std::string seal_keys(const sigv4::AccessKey& root, const std::vector<MasterKey>& keys) {
  layout::BinaryWriter out;
  out.string(root.id);
  for (const MasterKey& key : keys) out.string(key.secret());
  const std::string salt = platform::random_bytes(kStretchSaltBytes);
  return kFormat + salt + protocol::wrap(stretched(root.secret, salt), kSealPurpose, out.take());
}

std::optional<UnsealedKeys> unseal_keys(std::string_view root_secret, std::string_view sealed) {
  if (sealed.size() <= 1 + kStretchSaltBytes || sealed[0] != kFormat) return std::nullopt;
  const auto plain = protocol::unwrap(stretched(root_secret, sealed.substr(1, kStretchSaltBytes)), kSealPurpose,
                                      sealed.substr(1 + kStretchSaltBytes));
  if (!plain) return std::nullopt;
  layout::BinaryReader in(*plain);
  UnsealedKeys unsealed{std::string(in.string())};
  while (!in.at_end()) unsealed.keys.emplace_back(std::string(in.string()));
  return unsealed;
}

}  // namespace crowfly::gateway
