#include "gateway/auth/root_key.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <fstream>
#include <system_error>

#include "platform/descriptor.h"
#include "platform/process.h"
#include "platform/random.h"
#include "platform/text.h"

namespace crowfly::gateway::auth {
namespace {

constexpr std::string_view kIdField = "AWS_ACCESS_KEY_ID=";
constexpr std::string_view kSecretField = "AWS_SECRET_ACCESS_KEY=";
constexpr size_t kLeastSecretLength = 8;

sigv4::AccessKey read(const std::filesystem::path& path) {
  sigv4::AccessKey key;
  std::ifstream file(path);
  if (!file) throw std::system_error(errno, std::generic_category(), "cannot read " + path.string());
  for (std::string word; file >> word;) {
    if (const size_t at = word.find(kIdField); at != word.npos) key.id = word.substr(at + kIdField.size());
    if (const size_t at = word.find(kSecretField); at != word.npos) key.secret = word.substr(at + kSecretField.size());
  }
  if (key.id.empty() || key.secret.empty()) {
    throw std::runtime_error(path.string() +
                             " must have the lines AWS_ACCESS_KEY_ID=... and AWS_SECRET_ACCESS_KEY=...; "
                             "remove it to have a new key made");
  }
  return key;
}

}  // namespace

sigv4::AccessKey new_access_key() {
  std::string id = "CF" + platform::to_hex(platform::random_bytes(9));
  for (char& digit : id) digit = static_cast<char>(std::toupper(digit));
  return {id, platform::to_hex(platform::random_bytes(20))};
}

void write_secret_file(const std::filesystem::path& path, const std::string& text) {
  const std::string what = "cannot write " + path.string();
  std::string draft = path.string() + ".XXXXXX";
  const platform::Descriptor file(mkstemp(draft.data()), what);  // Mode 0600.
  if (dprintf(file.get(), "%s", text.c_str()) < 0 || fsync(file.get()) != 0) platform::throw_system_error(what);
  std::filesystem::rename(draft, path);
  const std::filesystem::path parent = std::filesystem::absolute(path).parent_path();
  const platform::Descriptor folder(open(parent.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), what);
  if (fsync(folder.get()) != 0) platform::throw_system_error(what);
}

void store_root_key(const std::filesystem::path& data_folder, const sigv4::AccessKey& key) {
  write_secret_file(data_folder / "root-key",
                    std::string(kIdField) + key.id + '\n' + std::string(kSecretField) + key.secret + '\n');
}

sigv4::AccessKey load_root_key(const std::filesystem::path& data_folder, bool may_lack_id) {
  sigv4::AccessKey key{platform::variable("CROWFLY_ROOT_ACCESS_KEY"), platform::variable("CROWFLY_ROOT_SECRET_KEY")};
  const auto path = data_folder / "root-key";
  if (key.id.empty() && key.secret.empty() && !std::filesystem::exists(path))
    store_root_key(data_folder, new_access_key());
  if (key.id.empty() && std::filesystem::exists(path)) {
    const sigv4::AccessKey stored = read(path);
    if (key.secret.empty() || key.secret == stored.secret) key = stored;
  }
  if (key.secret.empty() || (key.id.empty() && !may_lack_id)) {
    throw std::runtime_error("set both of CROWFLY_ROOT_ACCESS_KEY and CROWFLY_ROOT_SECRET_KEY, or neither");
  }
  const auto breaks_a_header = [](char letter) {
    return letter <= ' ' || letter > '~' || letter == ',' || letter == '/';
  };
  if (std::any_of(key.id.begin(), key.id.end(), breaks_a_header)) {
    throw std::runtime_error("the root access key must be printable ASCII, without spaces, commas or slashes");
  }
  if (key.secret.size() < kLeastSecretLength)
    throw std::runtime_error("the root secret key must be 8 characters or more");
  return key;
}

}  // namespace crowfly::gateway::auth
