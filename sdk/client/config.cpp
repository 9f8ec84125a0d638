#include "crowfly/config.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <cerrno>
#include <fstream>
#include <map>
#include <sstream>
#include <system_error>

#include "crowfly/error.h"
#include "platform/path.h"
#include "platform/process.h"

namespace crowfly {
namespace {

constexpr size_t kMaxFileBytes = 4 << 20;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// A setting nested under another is named like "s3.endpoint_url".
using Section = std::map<std::string, std::string>;
using Sections = std::map<std::string, Section>;

using platform::variable;

std::string first_of(std::initializer_list<std::string> values) {
  for (const std::string& value : values) {
    if (!value.empty()) return value;
  }
  return {};
}

std::string expanded(const std::string& path) try {
  return platform::expand_path(path);
} catch (const std::invalid_argument& error) {
  throw Error(ErrorKind::invalid_argument, fmt::format("{}: {}", path, error.what()));
}

// Empty if there is no such file.
std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file && (errno == ENOENT || errno == ENOTDIR)) return {};
  std::string text;
  for (char block[4096]; file && text.size() <= kMaxFileBytes;) {
    file.read(block, sizeof block);
    text.append(block, file.gcount());
  }
  if (text.size() > kMaxFileBytes) throw Error(ErrorKind::invalid_argument, path + " is longer than 4 MiB");
  if (!file.eof()) {
    throw Error(ErrorKind::file, fmt::format("cannot read {}: {}", path, std::generic_category().message(errno)));
  }
  return text.starts_with(kByteOrderMark) ? text.substr(kByteOrderMark.size()) : text;
}

// AWS's dialect of INI, in which indented settings belong to the empty one above them.
Sections read_sections(const std::string& path) {
  Sections sections;
  Section* section = nullptr;
  std::string parent;
  size_t parent_indent = 0;
  std::istringstream lines(read_file(path));
  size_t number = 0;
  for (std::string raw; std::getline(lines, raw);) {
    ++number;
    const std::string line = boost::trim_copy(raw);
    if (line.empty() || line[0] == '#' || line[0] == ';') continue;
    if (const size_t close = line.find(']'); line[0] == '[' && close != std::string::npos) {
      const auto blank = [](char letter) { return letter == ' ' || letter == '\t'; };
      std::string name = boost::trim_copy(line.substr(1, close - 1));
      name.erase(std::unique(name.begin(), name.end(), [&](char a, char b) { return blank(a) && blank(b); }),
                 name.end());
      section = &sections[name];
      parent.clear();
      continue;
    }
    const size_t equals = line.find_first_of("=:");
    if (section == nullptr || equals == std::string::npos) {
      throw Error(ErrorKind::invalid_argument,
                  fmt::format("{}, line {}: expected [a section], or name = value beneath one", path, number));
    }
    const std::string name = boost::to_lower_copy(boost::trim_copy(line.substr(0, equals)));
    const std::string value = boost::trim_copy(line.substr(equals + 1));
    const size_t indent = raw.find_first_not_of(" \t");
    if (!parent.empty() && indent > parent_indent) {
      (*section)[fmt::format("{}.{}", parent, name)] = value;
      continue;
    }
    (*section)[name] = value;
    parent = value.empty() ? name : "";
    parent_indent = indent;
  }
  return sections;
}

Credentials keys_of(Section& section) {
  return {section["aws_access_key_id"], section["aws_secret_access_key"], section["aws_session_token"]};
}

bool has_any(const Credentials& keys) { return !keys.access_key.empty() || !keys.secret_key.empty(); }

}  // namespace

Config Config::from_environment(const std::string& profile) {
  const std::string folder = variable("HOME") + "/.aws/";
  const std::string keys_path = first_of({expanded(variable("AWS_SHARED_CREDENTIALS_FILE")), folder + "credentials"});
  const std::string settings_path = first_of({expanded(variable("AWS_CONFIG_FILE")), folder + "config"});
  Sections keys_file = read_sections(keys_path);
  Sections settings_file = read_sections(settings_path);

  const std::string name = first_of({profile, variable("AWS_PROFILE"), variable("AWS_DEFAULT_PROFILE"), "default"});
  std::string heading = "profile " + name;
  if (name == "default" && !settings_file.contains(heading)) heading = name;
  if (name != "default" && !keys_file.contains(name) && !settings_file.contains(heading)) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("the profile {} is in neither {} nor {}", name, keys_path, settings_path));
  }
  Section& keys = keys_file[name];
  Section& settings = settings_file[heading];
  const auto setting = [&](const char* key) { return first_of({keys[key], settings[key]}); };

  Config config;
  config.endpoint =
      first_of({variable("CROWFLY_ENDPOINTS"), variable("AWS_ENDPOINT_URL_S3"), variable("AWS_ENDPOINT_URL"),
                settings_file["services " + setting("services")]["s3.endpoint_url"], setting("endpoint_url")});
  config.region = first_of({variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"), setting("region"), config.region});
  config.ca_bundle = expanded(first_of({variable("AWS_CA_BUNDLE"), setting("ca_bundle")}));
  config.host_nqn = variable("CROWFLY_HOST_NQN");
  // Keys are never mixed from two places.
  if (profile.empty()) {
    config.credentials = {variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"),
                          variable("AWS_SESSION_TOKEN")};
  }
  if (!has_any(config.credentials)) config.credentials = keys_of(keys);
  if (!has_any(config.credentials)) config.credentials = keys_of(settings);
  return config;
}

}  // namespace crowfly
