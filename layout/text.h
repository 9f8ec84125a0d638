#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace crowfly::layout {

inline std::span<const std::byte> bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string_view chars_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::string to_hex(std::string_view raw);
std::optional<std::string> from_hex(std::string_view text);

std::string to_base64(std::string_view raw);
// Takes only the canonical, padded form.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace crowfly::layout
