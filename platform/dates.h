#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace crowfly::platform {

using Seconds = std::chrono::sys_seconds;
using Milliseconds = std::chrono::sys_time<std::chrono::milliseconds>;

Seconds now();

std::string http_date(Seconds time);  // Fri, 25 Dec 2026 12:00:00 GMT
const std::string& http_date_now();
std::string iso_date(Milliseconds time);  // 2026-12-25T12:00:00.000Z
std::string iso_seconds(Seconds time);    // 2026-12-25T12:00:00Z
std::string basic_date(Seconds time);     // 20261225T120000Z

// Takes each of HTTP's three forms.
std::optional<Seconds> parse_http_date(std::string_view text);
std::optional<Seconds> parse_basic_date(std::string_view text);
// With or without a fraction of a second, and with Z or an offset. From 1970 to 9999, which clients can read back.
std::optional<Milliseconds> parse_iso_date(std::string_view text);

}  // namespace crowfly::platform
