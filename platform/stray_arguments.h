#pragma once

#include <algorithm>
#include <span>
#include <sstream>
#include <string>
#include <string_view>

namespace crowfly::platform {

// For CLI11's complaint about arguments that it did not expect, which quotes them. A database's URL that was not
// quoted, or that follows a misspelt flag, leaves its password there. So beside one, only flags' names are shown.
inline std::string hide_stray_passwords(const std::string& complaint, std::span<char* const> arguments) {
  const auto is_of_a_database = [](std::string_view text) {
    const auto has = [text](std::string_view sign) { return text.find(sign) != std::string_view::npos; };
    return has("postgres:") || has("postgresql:") || has("password=") || has("-catalog");
  };
  const size_t list = complaint.find(": ");
  if (list == std::string::npos || std::ranges::none_of(arguments.subspan(1), is_of_a_database)) return complaint;
  std::string shown = complaint.substr(0, list + 1);
  std::istringstream words(complaint.substr(list + 1));
  for (std::string word; words >> word;)
    shown += ' ' + (word.starts_with("--") ? word.substr(0, word.find('=')) : "...");
  return shown;
}

}  // namespace crowfly::platform
