#include "platform/text.h"

#include <openssl/evp.h>

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <boost/locale/encoding_utf.hpp>
#include <boost/url/grammar/ci_string.hpp>

namespace crowfly::platform {

std::string to_hex(std::string_view raw) {
  std::string text(raw.size() * 2, '\0');
  boost::algorithm::hex_lower(raw.begin(), raw.end(), text.begin());
  return text;
}

std::optional<std::string> from_hex(std::string_view text) try {
  return boost::algorithm::unhex(std::string(text));
} catch (const boost::algorithm::hex_decode_error&) {
  return std::nullopt;
}

std::string to_base64(std::string_view raw) {
  std::string text((raw.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()), reinterpret_cast<const unsigned char*>(raw.data()),
                  static_cast<int>(raw.size()));
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string raw(text.size(), '\0');
  const int padded =
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(raw.data()), reinterpret_cast<const unsigned char*>(text.data()),
                      static_cast<int>(text.size()));
  const int padding = text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0;
  if (padded < padding) return std::nullopt;
  raw.resize(padded - padding);
  if (to_base64(raw) != text) return std::nullopt;
  return raw;
}

bool same_secret(std::string_view given, std::string_view right) {
  return given.size() == right.size() && CRYPTO_memcmp(given.data(), right.data(), right.size()) == 0;
}

std::string as_text(std::string_view bytes) {
  return boost::locale::conv::utf_to_utf<char>(bytes.data(), bytes.data() + bytes.size());
}

bool is_text(std::string_view bytes) {
  if (std::all_of(bytes.begin(), bytes.end(), [](unsigned char byte) { return byte > 0 && byte < 0x80; })) return true;
  return bytes.find('\0') == bytes.npos && as_text(bytes) == bytes;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = boost::urls::grammar::to_lower(letter);
  return lower;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::vector<std::string_view> split_list(std::string_view text, char separator) {
  std::vector<std::string_view> items;
  if (!text.empty()) items.reserve(8);
  while (!text.empty()) {
    const std::string_view item = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(text.size(), item.size() + 1));
    if (const std::string_view kept = trimmed(item); !kept.empty()) items.push_back(kept);
  }
  return items;
}

}  // namespace crowfly::platform
