#include "sdk/client/credentials/files.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "crowfly/error.h"
#include "platform/path.h"

namespace crowfly::client::credentials {

std::optional<std::string> variable_if_set(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? std::nullopt : std::optional<std::string>(value);
}

std::string expanded(const std::string& path) try {
  return platform::expand_path(path);
} catch (const std::invalid_argument& error) {
  throw Error(ErrorKind::invalid_argument, fmt::format("{}: {}", path, error.what()));
}

std::string in_home(const std::string& name) try {
  const auto home = variable_if_set("HOME");
  return home ? *home + '/' + name : platform::expand_path("~/" + name);
} catch (const std::invalid_argument&) {
  return {};
}

std::string read_file(const std::string& path) {
  constexpr size_t kMaxFileBytes = 4 << 20;
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (char block[4096]; file && text.size() <= kMaxFileBytes;) {
    file.read(block, sizeof block);
    text.append(block, file.gcount());
  }
  if (text.size() > kMaxFileBytes) throw Error(ErrorKind::invalid_argument, path + " is longer than 4 MiB");
  if (!file.eof()) {
    throw Error(ErrorKind::file, fmt::format("cannot read {}: {}", path, std::generic_category().message(errno)));
  }
  return text;
}

ConfigFile::ConfigFile(std::string location) : path(std::move(location)) {
  std::error_code unknown;
  const std::filesystem::file_status status = std::filesystem::status(path, unknown);
  // One that cannot be looked at may hold the keys that the user means, so reading it must fail.
  if (status_known(status) && !is_regular_file(status)) return;
  try {
    contents = parse_ini(read_file(path));
  } catch (const std::invalid_argument& error) {
    throw Error(ErrorKind::invalid_argument, fmt::format("{}, {}", path, error.what()));
  }
}

}  // namespace crowfly::client::credentials
