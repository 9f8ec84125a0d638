#include "gateway/recovery/master_key.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <fstream>
#include <system_error>

#include "gateway/auth/keyring.h"
#include "gateway/auth/root_key.h"
#include "gateway/catalog/catalog.h"
#include "gateway/recovery/sealed_keys.h"
#include "platform/async/loop.h"
#include "platform/random.h"
#include "platform/text.h"
#include "protocol/key_wrap.h"
#include "protocol/sigv4.h"

namespace crowfly::gateway {
namespace {

constexpr std::string_view kPurpose = "wrapping key";

WrappingKeyRecord sealed(const MasterKey& master, uint64_t id, std::string_view key) {
  return {id, master.id(), protocol::wrap(master.derive(kPurpose), kPurpose, key)};
}

std::string opened(const MasterKey& master, const WrappingKeyRecord& record) {
  if (auto key = protocol::unwrap(master.derive(kPurpose), kPurpose, record.sealed)) return std::move(*key);
  throw std::runtime_error("the catalog's wrapping keys are damaged; restore it");
}

std::string check_of_secret(const MasterKey& key, const sigv4::AccessKey& root) {
  return key.derive("root secret " + root.secret);
}

// Its last letter says whether the secret was in a variable or a file.
std::string check_of(const MasterKey& key, const MasterKeyOptions& options) {
  return check_of_secret(key, options.root) + key.derive("root access key " + options.root.id) +
         (options.is_secret_from_variable ? 'v' : 'f');
}

// In place of the one that the file has, if it has one.
void install(const MasterKey& key, const std::filesystem::path& file) {
  if (const auto former = MasterKey::read(file)) former->write(archive_of(file, former->id()));
  key.write(file);
  std::filesystem::remove(archive_of(file, key.id()));
}

// The gateway's own rotation may have been cut short, or been made on another machine.
void recover(const MasterKeyOptions& options, const std::string& known, std::string_view sealed_keys) {
  const std::vector<MasterKey> keys = keys_at_hand(options, sealed_keys);
  const auto found = std::ranges::find(keys, known, &MasterKey::id);
  if (found == keys.end()) return;
  install(*found, options.file);
  spdlog::info("put the catalog's master key in {}", options.file.string());
}

}  // namespace

std::filesystem::path archive_of(const std::filesystem::path& file, std::string_view key_id) {
  return file.string() + '-' + platform::to_hex(key_id);
}

std::vector<MasterKey> keys_at_hand(const MasterKeyOptions& options, std::string_view sealed_keys) {
  std::set<std::filesystem::path> archived;
  const std::string start = options.file.filename().string() + '-';
  std::error_code unlisted;
  for (const auto& entry : std::filesystem::directory_iterator(absolute(options.file).parent_path(), unlisted)) {
    const std::string name = entry.path().filename();
    const auto id = name.starts_with(start) ? platform::from_hex(name.substr(start.size())) : std::nullopt;
    if (id && id->size() == MasterKey::kIdBytes) archived.insert(entry.path());
  }
  std::vector<std::filesystem::path> files{options.file, options.old_file};
  files.insert(files.end(), archived.begin(), archived.end());
  std::vector<MasterKey> keys;
  for (const std::filesystem::path& file : files) {
    if (const auto key = MasterKey::read(file)) keys.push_back(*key);
  }
  if (const auto unsealed = unseal_keys(options.root.secret, sealed_keys))
    std::ranges::copy(unsealed->keys, back_inserter(keys));
  return keys;
}

void MasterKey::write(const std::filesystem::path& file) const {
  auth::write_secret_file(file, platform::to_hex(secret_) + '\n');
}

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

MasterKey MasterKey::of(ClusterCatalog& catalog, const MasterKeyOptions& options, bool has_outside_devices) {
  const auto& [file, old_file, may_replace, is_in_data_folder, root, is_secret_from_variable] = options;
  const std::string known = Loop::wait_for([&] { return catalog.master_key_id(); });
  const SealedKeys was_sealed = Loop::wait_for([&] { return catalog.sealed_keys(); });
  std::optional<MasterKey> key = read(file);
  if (is_in_data_folder && old_file.empty() && !may_replace && !known.empty() && (!key || key->id() != known)) {
    recover(options, known, was_sealed.sealed);
    key = read(file);
  }
  std::optional<MasterKey> old = old_file.empty() ? std::nullopt : read(old_file);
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
  const bool is_sealed = is_in_data_folder && has_outside_devices && options.has_strong_secret();
  if (!key) {
    key.emplace(platform::random_bytes(kBytes));
    key->write(file);
    spdlog::info("made the master key {}; {}", file.string(),
                 is_sealed ? "a restore needs either that or the root secret, so keep one on another machine"
                           : "keep a copy on another machine, since encrypted objects and a restore need it");
  }
  // Whoever has the old secret may have unsealed it.
  const bool has_new_secret = is_in_data_folder && is_known && !was_sealed.sealed.empty() &&
                              !was_sealed.check.starts_with(check_of_secret(*key, root));
  if (has_new_secret && was_sealed.check.ends_with('v') && !is_secret_from_variable) {
    throw std::runtime_error(
        "set CROWFLY_ROOT_ACCESS_KEY and CROWFLY_ROOT_SECRET_KEY, as at the last start. With another root secret, "
        "neither the old one nor your copies of the master key could restore this cluster");
  }
  if (has_new_secret) {
    old = std::exchange(key, MasterKey(platform::random_bytes(kBytes)));
    key->write(archive_of(file, key->id()));
  }
  SealedKeys sealed_keys;
  if (is_sealed) {
    sealed_keys = {was_sealed.sealed, check_of(*key, options)};
    // With the old one, which a restore needs until the rotation is in the journal.
    if (sealed_keys != was_sealed)
      sealed_keys.sealed = seal_keys(root, old ? std::vector{*key, *old} : std::vector{*key});
  }

  if (!is_sealed && !was_sealed.sealed.empty())
    spdlog::warn("the master key is no longer sealed in the pool, so a restore needs a copy of {}", file.string());

  const std::vector<WrappingKeyRecord> stored = Loop::wait_for([&] { return catalog.wrapping_keys(); });
  std::vector<WrappingKeyRecord> changed;
  for (const WrappingKeyRecord& record : stored) {
    if (old && record.master_key_id == old->id()) changed.push_back(sealed(*key, record.id, opened(*old, record)));
  }
  // What is stored from now on is safe from whoever has the old key and an old catalog.
  if (!is_known || has_new_secret || stored.empty()) {
    changed.push_back(sealed(*key, stored.empty() ? 1 : stored.back().id + 1, platform::random_bytes(kBytes)));
  }
  try {
    if (!changed.empty()) Loop::wait_for([&] { return catalog.set_master_key(key->id(), changed, sealed_keys); });
  } catch (const Error& error) {
    if (!has_new_secret || (error.code() != Code::invalid_request && !dynamic_cast<const OthersSilent*>(&error))) throw;
    std::filesystem::remove(archive_of(file, key->id()));
    if (error.code() != Code::invalid_request) throw;
    throw std::runtime_error(
        "this gateway has another root key than the others, which are serving. To change it, stop them all");
  }
  if (changed.empty() && sealed_keys != was_sealed)
    Loop::wait_for([&] { return catalog.set_sealed_keys(sealed_keys); });
  if (has_new_secret) {
    install(*key, file);
    spdlog::warn(
        "the root secret has changed, so the master key was rotated. A restore now needs the new secret or a new copy "
        "of {}; backups from before still need {}",
        file.string(), archive_of(file, old->id()).string());
  }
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

}  // namespace crowfly::gateway
