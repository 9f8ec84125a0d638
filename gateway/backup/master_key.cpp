#include "gateway/backup/master_key.h"

#include <spdlog/spdlog.h>

#include <fstream>
#include <system_error>

#include "gateway/async/loop.h"
#include "gateway/auth/root_key.h"
#include "gateway/catalog/catalog.h"
#include "layout/text.h"
#include "sdk/sigv4/sigv4.h"

namespace crowfly::gateway {

std::optional<MasterKey> MasterKey::read(const std::filesystem::path& file) {
  if (!std::filesystem::exists(file)) return std::nullopt;
  std::ifstream in(file);
  if (!in) throw std::system_error(errno, std::generic_category(), "cannot read " + file.string());
  std::string word;
  in.width(4 * kBytes);
  in >> word;
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (word.starts_with(kByteOrderMark)) word.erase(0, kByteOrderMark.size());
  std::string secret = layout::from_hex(word).value_or("");
  if (secret.size() != kBytes) throw std::runtime_error(file.string() + " is not a master key, which is 64 hex digits");
  return MasterKey(std::move(secret));
}

MasterKey MasterKey::of(Catalog& catalog, const std::filesystem::path& file, bool may_replace) {
  const std::string known = Loop::wait_for([&] { return catalog.master_key_id(); });
  std::optional<MasterKey> key = read(file);
  if (key && key->id() == known) return *key;
  if (!known.empty() && !may_replace) {
    throw std::runtime_error(
        fmt::format("the master key {} is {}. Name the right one with --master-key-file; or pass --replace-master-key, "
                    "after which earlier backups still need the old one",
                    file.string(), key ? "not the one that this catalog was used with" : "missing"));
  }
  if (!key) {
    key.emplace(auth::random_bytes(kBytes));
    auth::write_secret_file(file, layout::to_hex(key->secret_) + '\n');
    spdlog::info("made the master key {}; keep a copy on another machine, since a restore needs it", file.string());
  }
  Loop::wait_for([&] { return catalog.set_master_key_id(key->id()); });
  return *key;
}

std::string MasterKey::derive(std::string_view purpose) const { return sigv4::hmac_sha256(secret_, purpose); }

}  // namespace crowfly::gateway
