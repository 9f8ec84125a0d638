#include "gateway/recovery/master_key.h"

#include <spdlog/spdlog.h>

#include <fstream>
#include <system_error>

#include "gateway/auth/keyring.h"
#include "gateway/auth/root_key.h"
#include "gateway/catalog/catalog.h"
#include "platform/async/loop.h"
#include "platform/random.h"
#include "platform/text.h"
#include "protocol/sigv4.h"

namespace crowfly::gateway {
namespace {

constexpr std::string_view kPurpose = "wrapping key";

WrappingKeyRecord sealed(const MasterKey& master, uint64_t id, std::string_view key) {
  return {id, master.id(), wrap(master.derive(kPurpose), kPurpose, key)};
}

std::string opened(const MasterKey& master, const WrappingKeyRecord& record) {
  if (auto key = unwrap(master.derive(kPurpose), kPurpose, record.sealed)) return std::move(*key);
  throw std::runtime_error("the catalog's wrapping keys are damaged; restore it");
}

}  // namespace

std::optional<MasterKey> MasterKey::read(const std::filesystem::path& file) {
  if (!std::filesystem::exists(file)) return std::nullopt;
  std::ifstream in(file);
  if (!in) throw std::system_error(errno, std::generic_category(), "cannot read " + file.string());
  std::string word;
  in.width(4 * kBytes);
  in >> word;
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (word.starts_with(kByteOrderMark)) word.erase(0, kByteOrderMark.size());
  std::string secret = platform::from_hex(word).value_or("");
  if (secret.size() != kBytes) throw std::runtime_error(file.string() + " is not a master key, which is 64 hex digits");
  return MasterKey(std::move(secret));
}

MasterKey MasterKey::of(ClusterCatalog& catalog, const std::filesystem::path& file,
                        const std::filesystem::path& old_file, bool may_replace) {
  const std::string known = Loop::wait_for([&] { return catalog.master_key_id(); });
  std::optional<MasterKey> key = read(file);
  const std::optional<MasterKey> old = old_file.empty() ? std::nullopt : read(old_file);
  if (!old_file.empty() && !old) throw std::runtime_error("the old master key " + old_file.string() + " is missing");
  if (key && old && key->id() == old->id()) {
    throw std::runtime_error(fmt::format("{} and {} hold the same key; to rotate it, give --master-key-file a new name",
                                         file.string(), old_file.string()));
  }
  const bool is_known = key && key->id() == known;
  const bool rotates = old && old->id() == known;
  if (!known.empty() && !is_known && !rotates && !may_replace) {
    if (old)
      throw std::runtime_error("the old master key " + old_file.string() +
                               " is not the one that this catalog was used with");
    throw std::runtime_error(
        fmt::format("the master key {} is {}. Name the right one with --master-key-file. If it is lost, pass "
                    "--replace-master-key; encrypted objects, tenants' keys and earlier backups still need the old one",
                    file.string(), key ? "not the one that this catalog was used with" : "missing"));
  }
  if (!key) {
    key.emplace(platform::random_bytes(kBytes));
    auth::write_secret_file(file, platform::to_hex(key->secret_) + '\n');
    spdlog::info(
        "made the master key {}; keep a copy on another machine, since encrypted objects and a restore need it",
        file.string());
  }

  const std::vector<WrappingKeyRecord> stored = Loop::wait_for([&] { return catalog.wrapping_keys(); });
  std::vector<WrappingKeyRecord> changed;
  for (const WrappingKeyRecord& record : stored) {
    if (old && record.master_key_id == old->id()) changed.push_back(sealed(*key, record.id, opened(*old, record)));
  }
  // What is stored from now on is safe from whoever has the old key and an old catalog.
  if (!is_known || stored.empty()) {
    changed.push_back(sealed(*key, stored.empty() ? 1 : stored.back().id + 1, platform::random_bytes(kBytes)));
  }
  if (!changed.empty()) Loop::wait_for([&] { return catalog.set_master_key(key->id(), changed); });
  if (rotates) spdlog::info("rotated the master key; backups from before still need {}", old_file.string());
  return *key;
}

Keyring MasterKey::open_keyring(ClusterCatalog& catalog) const {
  std::map<uint64_t, std::string> keys;
  for (const WrappingKeyRecord& record : Loop::wait_for([&] { return catalog.wrapping_keys(); })) {
    if (record.master_key_id == id()) {
      keys[record.id] = opened(*this, record);
    } else {
      spdlog::warn(
          "objects that were encrypted, and keys that were made, under a replaced master key cannot be used "
          "until that key is given once as --old-master-key-file");
    }
  }
  return Keyring(std::move(keys));
}

std::string MasterKey::derive(std::string_view purpose) const { return sigv4::hmac_sha256(secret_, purpose); }

}  // namespace crowfly::gateway
