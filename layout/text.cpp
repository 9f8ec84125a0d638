#include "layout/text.h"

#include <openssl/evp.h>

#include <boost/algorithm/hex.hpp>

namespace crowfly::layout {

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

}  // namespace crowfly::layout
