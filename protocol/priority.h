#pragma once

#include <cstdint>
#include <string>

namespace crowfly::protocol {

inline constexpr uint32_t kLowPriority = 4;
inline constexpr uint32_t kMediumPriority = 16;
inline constexpr uint32_t kHighPriority = 48;
inline constexpr uint32_t kMostPriority = 64;
// From high, medium, low or a number. Throws std::invalid_argument.
uint32_t parse_priority(const std::string& text);

}  // namespace crowfly::protocol
