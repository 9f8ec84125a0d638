#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "platform/text.h"

namespace crowfly::platform {

// The text of a file that somebody saved, without any byte order mark. Throws std::invalid_argument, which names the
// file, unless it is UTF-8.
inline std::string text_of_file(const std::string& path, std::string_view bytes) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (is_text(bytes)) return std::string(bytes.substr(bytes.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
  const bool is_wide = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF") || bytes.find('\0') < 2;
  throw std::invalid_argument(path + (is_wide ? " is in UTF-16" : " is not in UTF-8") + "; save it as UTF-8");
}

}  // namespace crowfly::platform
