#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gateway/error.h"

namespace crowfly::gateway::http {

// A request's path and query. The decoded forms are UTF-8 without NUL, and are never normalised.
struct Target {
  std::string_view raw_path;
  std::string_view raw_query;
  std::string path;
  Fields query;

  // The result points into `text`. Throws Error.
  static Target parse(std::string_view text);
};

// UTF-8 without NUL.
bool is_text(std::string_view bytes);
// With whatever is not UTF-8 left out.
std::string as_text(std::string_view bytes);

std::string lower_case(std::string_view text);    // Of ASCII's letters.
std::string_view trimmed(std::string_view text);  // Of spaces and tabs.

// With these at the end of its query. Nothing unless it is an http or https URL.
std::optional<std::string> with_query(std::string_view url, const std::string& encoded_query);

// Each trimmed of blanks; empty ones are left out.
std::vector<std::string_view> split_list(std::string_view text, char separator);

// Digits alone.
inline std::optional<uint64_t> parse_number(std::string_view text, int base = 10) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

}  // namespace crowfly::gateway::http
