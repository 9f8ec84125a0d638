#include "gateway/http/dates.h"

#include <array>
#include <ctime>

namespace crowfly::gateway::http {
namespace {

// The gateway never calls setlocale, so the names of days and months are HTTP's.
std::string format(Seconds time, const char* pattern) {
  const std::time_t seconds = time.time_since_epoch().count();
  std::tm fields{};
  gmtime_r(&seconds, &fields);
  std::array<char, 64> text;
  return {text.data(), std::strftime(text.data(), text.size(), pattern, &fields)};
}

std::optional<Seconds> parse(const std::string& text, const char* pattern) {
  std::tm fields{};
  if (strptime(text.c_str(), pattern, &fields) != text.c_str() + text.size()) return std::nullopt;
  // timegm would carry the 31st of February into March, and strptime allows a second leap second.
  const auto date = std::chrono::year(fields.tm_year + 1900) / (fields.tm_mon + 1) / fields.tm_mday;
  if (!date.ok() || fields.tm_sec > 60) return std::nullopt;
  const long offset = fields.tm_gmtoff;
  return Seconds(std::chrono::seconds(timegm(&fields) - offset));
}

}  // namespace

Seconds now() { return std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now()); }

std::string http_date(Seconds time) {
  thread_local std::pair<std::optional<Seconds>, std::string> last;  // Objects are often written together.
  if (last.first != time) last = {time, format(time, "%a, %d %b %Y %H:%M:%S GMT")};
  return last.second;
}

std::string basic_date(Seconds time) { return format(time, "%Y%m%dT%H%M%SZ"); }

std::string iso_date(Milliseconds time) {
  const Seconds whole = std::chrono::floor<std::chrono::seconds>(time);
  return format(whole, "%Y-%m-%dT%H:%M:%S.") + std::to_string(1000 + (time - whole).count()).substr(1) + 'Z';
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

}  // namespace crowfly::gateway::http
