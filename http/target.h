#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "http/error.h"

namespace crowfly::http {

// A request's path and query. The decoded forms are UTF-8 without NUL, and are never normalised.
struct Target {
  std::string_view raw_path;
  std::string_view raw_query;
  std::string path;
  Fields query;

  // The result points into `text`. Throws Error.
  static Target parse(std::string_view text);
};

// With these at the end of its query. Nothing unless it is an http or https URL.
std::optional<std::string> with_query(std::string_view url, const std::string& encoded_query);

}  // namespace crowfly::http
