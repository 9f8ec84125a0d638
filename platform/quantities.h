#pragma once

// Sizes and durations as people type them, in every program's settings. Units may be in any case, and blanks may
// surround them. Each function throws std::invalid_argument, whose text says what to give.

#include <chrono>
#include <cstdint>
#include <string_view>

namespace crowfly::platform {

// "4096", "500MB" or "1.5GiB". k and kB are 1,000 bytes, Ki and KiB 1,024. Part of a byte counts as a whole one.
uint64_t parse_size(std::string_view text);
uint64_t parse_rate(std::string_view text);  // A size, which may end in "/s".

// "500ms", "5min", "1.5h" or "1h30m". A number alone counts `bare_unit`s; if that is zero, it can only be 0.
std::chrono::microseconds parse_duration(std::string_view text, std::chrono::microseconds bare_unit = {});

}  // namespace crowfly::platform
