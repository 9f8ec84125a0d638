#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace crowfly::platform {

inline std::span<const std::byte> bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string_view chars_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::string to_hex(std::string_view raw);
std::optional<std::string> from_hex(std::string_view text);

std::string to_base64(std::string_view raw);
// Takes only the canonical, padded form.
std::optional<std::string> from_base64(std::string_view text);

// Takes the same time wherever they differ.
bool same_secret(std::string_view given, std::string_view right);

// UTF-8 without NUL.
bool is_text(std::string_view bytes);
// With whatever is not UTF-8 left out.
std::string as_text(std::string_view bytes);

std::string lower_case(std::string_view text);    // Of ASCII's letters.
std::string_view trimmed(std::string_view text);  // Of spaces and tabs.

// Each trimmed of blanks; empty ones are left out.
std::vector<std::string_view> split_list(std::string_view text, char separator);

// Digits alone.
inline std::optional<uint64_t> parse_number(std::string_view text, int base = 10) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

}  // namespace crowfly::platform
