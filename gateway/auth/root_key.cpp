#include "gateway/auth/root_key.h"

#include <dirent.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <fstream>
#include <memory>
#include <system_error>

#include "platform/process.h"
#include "platform/random.h"
#include "platform/text.h"

namespace crowfly::gateway::auth {
namespace {

constexpr std::string_view kIdField = "AWS_ACCESS_KEY_ID=";
constexpr std::string_view kSecretField = "AWS_SECRET_ACCESS_KEY=";
constexpr size_t kLeastSecretLength = 8;

void create(const std::filesystem::path& path) {
  const sigv4::AccessKey key = new_access_key();
  write_secret_file(path, std::string(kIdField) + key.id + '\n' + std::string(kSecretField) + key.secret + '\n');
}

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
  const auto fail = [&path] {
    throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
  };
  std::string draft = path.string() + ".XXXXXX";
  const int descriptor = mkstemp(draft.data());  // Mode 0600.
  if (descriptor < 0) fail();
  const std::unique_ptr<FILE, int (*)(FILE*)> file(fdopen(descriptor, "w"), fclose);
  if (!file || fputs(text.c_str(), file.get()) < 0 || fflush(file.get()) != 0 || fsync(descriptor) != 0) fail();
  std::filesystem::rename(draft, path);
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(std::filesystem::absolute(path).parent_path().c_str()),
                                                   closedir);
  if (!folder || fsync(dirfd(folder.get())) != 0) fail();
}

sigv4::AccessKey load_root_key(const std::filesystem::path& data_folder) {
  sigv4::AccessKey key{platform::variable("CROWFLY_ROOT_ACCESS_KEY"), platform::variable("CROWFLY_ROOT_SECRET_KEY")};
  if (key.id.empty() != key.secret.empty()) {
    throw std::runtime_error("set both of CROWFLY_ROOT_ACCESS_KEY and CROWFLY_ROOT_SECRET_KEY, or neither");
  }
  if (key.id.empty()) {
    const auto path = data_folder / "root-key";
    if (!std::filesystem::exists(path)) create(path);
    key = read(path);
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
