#include "sdk/cli/key_file.h"

#include <algorithm>
#include <cctype>

#include "layout/cipher.h"
#include "platform/text_file.h"

namespace crowfly::cli {
namespace {

// Such as a password of 31 characters and a line end. Next to no random key is all text.
bool is_line_of_text(std::string_view bytes) {
  const std::string_view line = bytes.substr(0, bytes.find_last_not_of("\r\n") + 1);
  return (line.size() < bytes.size() || line.starts_with("\xEF\xBB\xBF")) && platform::is_text(line) &&
         std::ranges::none_of(line, [](unsigned char letter) { return letter < ' '; });
}

std::string decoded(std::string text) {
  std::erase_if(text, [](unsigned char letter) { return std::isspace(letter) != 0; });
  if (auto raw = platform::from_hex(text.substr(text.starts_with("0x") ? 2 : 0))) return *std::move(raw);
  std::ranges::replace(text, '-', '+');
  std::ranges::replace(text, '_', '/');
  text.append((4 - text.size() % 4) % 4, '=');
  return platform::from_base64(text).value_or("");
}

}  // namespace

KeyFile KeyFile::parse(const std::string& path, const std::string& bytes) {
  constexpr const char* kRemedy = "openssl rand -hex 32 makes a key";
  if (bytes.size() == layout::kKeyBytes) {
    if (!is_line_of_text(bytes)) return {bytes};
    return {bytes, path +
                       " is 32 bytes only with its line end or byte order mark, so it may read objects but not "
                       "encrypt new ones; " +
                       kRemedy};
  }
  const bool may_be_text = platform::is_text(bytes) || bytes.size() > 2 * layout::kKeyBytes;
  const std::string key = may_be_text ? decoded(platform::text_of_file(path, bytes)) : "";
  if (key.size() == layout::kKeyBytes) return {key};
  throw std::invalid_argument(path + " must hold 32 bytes: raw with no line end, or in hex or base64; " + kRemedy);
}

}  // namespace crowfly::cli
