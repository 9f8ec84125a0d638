#include "platform/dates.h"

#include <fmt/chrono.h>

#include <clocale>
#include <ctime>

#include "platform/fork.h"

namespace crowfly::platform {
namespace {

// Without gmtime and timegm, whose lock a forked child could find held.
std::tm fields_of(Seconds time) {
  const auto day = std::chrono::floor<std::chrono::days>(time);
  const std::chrono::year_month_day date(day);
  const std::chrono::hh_mm_ss clock(time - day);
  return {.tm_sec = static_cast<int>(clock.seconds().count()),
          .tm_min = static_cast<int>(clock.minutes().count()),
          .tm_hour = static_cast<int>(clock.hours().count()),
          .tm_mday = static_cast<int>(unsigned{date.day()}),
          .tm_mon = static_cast<int>(unsigned{date.month()}) - 1,
          .tm_year = int{date.year()} - 1900,
          .tm_wday = static_cast<int>(std::chrono::weekday(day).c_encoding())};
}

std::optional<Seconds> parse(const std::string& text, const char* pattern) {
  const NoFork no_fork;
  // The names of days and months are HTTP's, whatever locale the program has set.
  static const locale_t kEnglish = newlocale(LC_ALL_MASK, "C", nullptr);
  std::tm fields{};
  if (strptime_l(text.c_str(), pattern, &fields, kEnglish) != text.c_str() + text.size()) return std::nullopt;
  // strptime allows the 31st of February, and a second leap second.
  const auto date = std::chrono::year(fields.tm_year + 1900) / (fields.tm_mon + 1) / fields.tm_mday;
  if (!date.ok() || fields.tm_sec > 60) return std::nullopt;
  return std::chrono::sys_days(date) + std::chrono::hours(fields.tm_hour) + std::chrono::minutes(fields.tm_min) +
         std::chrono::seconds(fields.tm_sec - fields.tm_gmtoff);
}

}  // namespace

Seconds now() { return std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now()); }

std::string http_date(Seconds time) {
  thread_local std::pair<std::optional<Seconds>, std::string> last;  // Objects are often written together.
  if (last.first != time) last = {time, fmt::format("{:%a, %d %b %Y %H:%M:%S} GMT", fields_of(time))};
  return last.second;
}

std::string basic_date(Seconds time) { return fmt::format("{:%Y%m%dT%H%M%S}Z", fields_of(time)); }

std::string iso_seconds(Seconds time) { return fmt::format("{:%Y-%m-%dT%H:%M:%S}Z", fields_of(time)); }

std::string iso_date(Milliseconds time) {
  const Seconds whole = std::chrono::floor<std::chrono::seconds>(time);
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:03}Z", fields_of(whole), (time - whole).count());
}

const std::string& http_date_now() {
  thread_local Seconds formatted_at;
  thread_local std::string text;
  if (const Seconds time = now(); time != formatted_at) text = http_date(formatted_at = time);
  return text;
}

std::optional<Seconds> parse_http_date(std::string_view text) {
  for (const char* pattern :
       {"%a, %d %b %Y %H:%M:%S GMT", "%a, %d %b %Y %H:%M:%S %z", "%a, %d-%b-%y %H:%M:%S GMT", "%a %b %d %H:%M:%S %Y"}) {
    if (const auto time = parse(std::string(text), pattern)) return time;
  }
  return std::nullopt;
}

std::optional<Seconds> parse_basic_date(std::string_view text) {
  if (text.size() != sizeof "20261225T120000Z" - 1) return std::nullopt;
  thread_local std::pair<std::string, std::optional<Seconds>> last;  // All of one second's requests have the same.
  if (last.first == text) return last.second;
  // strptime also takes blanks, and numbers without their leading zeroes.
  const auto time = parse(std::string(text), "%Y%m%dT%H%M%SZ");
  last = {std::string(text), time && basic_date(*time) == text ? time : std::nullopt};
  return last.second;
}

std::optional<Milliseconds> parse_iso_date(std::string_view text) {
  std::string whole(text);
  std::string fraction;
  if (const size_t point = whole.find('.'); point == sizeof "2026-12-25T12:00:00" - 1) {
    fraction = whole.substr(point + 1, whole.find_first_not_of("0123456789", point + 1) - point - 1);
    whole.erase(point, fraction.size() + 1);
  }
  fraction.resize(3, '0');
  const auto time = parse(whole, "%Y-%m-%dT%H:%M:%S%z");
  constexpr std::chrono::sys_days kEnd = std::chrono::year(10'000) / 1 / 1;
  if (!time || *time < Seconds() || *time >= kEnd) return std::nullopt;
  return *time + std::chrono::milliseconds(std::stoi(fraction));
}

}  // namespace crowfly::platform
