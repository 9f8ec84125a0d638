#include "platform/path.h"

#include <pwd.h>
#include <unistd.h>

#include <boost/algorithm/string/trim.hpp>
#include <climits>
#include <cstdlib>
#include <filesystem>
#include <regex>
#include <stdexcept>
#include <vector>

namespace crowfly::platform {
namespace {

namespace fs = std::filesystem;

void check_is_path(const std::string& text) {
  // This also bounds the depth of std::regex's recursion.
  if (text.size() >= PATH_MAX) throw std::invalid_argument("it is too long for a path");
  if (text.find('\0') != text.npos) throw std::invalid_argument("a path cannot hold a null byte");
  if (text.find(':') == text.npos) return;
  // Libraries for paths turn a URL's two slashes into one, and fsspec chains schemes with two colons.
  if (std::regex_search(text, std::regex(R"(^\s*([A-Za-z][\w+.:-]*://|(s3[an]?|crowfly):))"))) {
    throw std::invalid_argument("it looks like a URL; if it is a local path, put ./ before it");
  }
}

bool is_in_use(const std::string& path) {
  std::error_code unreadable;
  const fs::file_status status = fs::status(path, unreadable);
  return fs::exists(status) && !(fs::is_directory(status) && fs::is_empty(path, unreadable));
}

std::string home_of(const std::string& user) {
  if (const char* home = std::getenv("HOME"); user.empty() && home != nullptr && *home != '\0') return home;
  std::vector<char> room(16 << 10);
  passwd entry{};
  passwd* found = nullptr;
  if (user.empty()) {
    getpwuid_r(getuid(), &entry, room.data(), room.size(), &found);
  } else {
    getpwnam_r(user.c_str(), &entry, room.data(), room.size(), &found);
  }
  if (found != nullptr && *found->pw_dir != '\0') return found->pw_dir;
  throw std::invalid_argument("~" + user + " is no user's home folder; write the path in full");
}

std::string value_of(const std::string& name) {
  if (const char* value = std::getenv(name.c_str()); value != nullptr && *value != '\0') return value;
  throw std::invalid_argument("the variable " + name + " is not set; set it, or write the path in full");
}

// The groups of `pattern` are a user, a variable, and a variable in braces.
std::string expand(const std::string& text, const char* pattern) {
  check_is_path(text);
  if (text.find_first_of("~$") == text.npos || is_in_use(text)) return text;
  const std::regex reference(pattern);
  std::string path;
  auto rest = text.begin();
  for (std::sregex_iterator next(text.begin(), text.end(), reference), end; next != end; ++next) {
    const std::smatch& match = *next;
    path.append(rest, match[0].first);
    rest = match[0].second;
    if (match[1].matched) {
      path += home_of(match.str(1));
    } else if (match[2].matched || match[3].matched) {
      path += value_of(match.str(2) + match.str(3));
    } else if (match[0] == "$$") {
      path += '$';
    } else {
      throw std::invalid_argument("write a variable as $NAME or ${NAME}, and a dollar sign as $$");
    }
  }
  path.append(rest, text.end());
  check_is_path(path);
  return path;
}

}  // namespace

std::string expand_path(const std::string& text) {
  // As a file of variables with Windows line ends leaves.
  if (boost::trim_copy(text) != text && !is_in_use(text)) {
    throw std::invalid_argument("it starts or ends with a space or a line end; remove that");
  }
  return expand(text, R"(^~([^/]*)|\$([A-Za-z_]\w*)|\$\{(\w+)\}|\$[${(])");
}

std::string expand_path_start(const std::string& text) {
  return expand(text, R"(^(?:~([\w.-]+(?=/)|)|\$([A-Za-z_]\w*)|\$\{(\w+)\})(?=/|$))");
}

}  // namespace crowfly::platform
