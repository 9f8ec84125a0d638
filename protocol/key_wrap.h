#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace crowfly::protocol {

// A short secret under a key, for one purpose. Opening gives nothing unless both are right, and it is intact.
std::string wrap(std::string_view key, std::string_view purpose, std::string_view secret);
std::optional<std::string> unwrap(std::string_view key, std::string_view purpose, std::string_view wrapped);

// The key that each of them really uses, which a random salt makes new each time.
std::string salted_key(std::string_view key, std::string_view purpose, std::string_view salt);

inline constexpr size_t kSaltBytes = 16;

}  // namespace crowfly::protocol
