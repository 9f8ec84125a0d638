// Range headers, dates, and the conditions of reads and writes.

#include "gateway/api/conditions.h"
#include "http/target.h"
#include "platform/dates.h"
#include "test/fuzz/fuzzer.h"

namespace crowfly::fuzz {
namespace {

using namespace gateway;

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kEtag = "900150983cd24fb0d6963f7d28e17f72";
constexpr std::chrono::sys_days kModified = std::chrono::year(2026) / 12 / 25;

// Takes the digits that come next, if any do. It stops counting at the largest number.
std::optional<uint64_t> take_number(Input& input) {
  std::optional<uint64_t> number;
  for (const char digit : input.bytes(input.rest().find_first_not_of(kDigits))) {
    const uint64_t before = number.value_or(0);
    number = before > (UINT64_MAX - (digit - '0')) / 10 ? UINT64_MAX : before * 10 + (digit - '0');
  }
  return number;
}

// One range of RFC 9110's grammar.
std::optional<Selection> expected_range(Input input) {
  if (input.bytes(6) != "bytes=") return std::nullopt;
  const auto first = take_number(input);
  if (input.bytes(1) != "-") return std::nullopt;
  const auto last = take_number(input);
  if (!input.empty() || (!first && !last) || (first && last && *last < *first)) return std::nullopt;
  if (!first) return Selection{Selection::Kind::suffix, *last};
  return Selection{Selection::Kind::range, *first, last.value_or(UINT64_MAX)};
}

bool run_range(std::string_view text) {
  const auto range = api::parse_range(text);
  const auto expected = expected_range(Input(text));
  require(range.has_value() == expected.has_value(), "a range is taken exactly if it is well formed");
  require(!range || (range->kind == expected->kind && range->first == expected->first && range->last == expected->last),
          "a range is read as written");
  return range.has_value();
}

// An offset can carry a date out of the years that the formats can write.
bool has_four_digit_year(platform::Milliseconds time) {
  const int year(std::chrono::year_month_day(std::chrono::floor<std::chrono::days>(time)).year());
  return year >= 1000 && year <= 9999;
}

bool run_http_date(std::string_view text) {
  const auto time = platform::parse_http_date(text);
  if (!time) return false;
  require(!has_four_digit_year(*time) || platform::parse_http_date(platform::http_date(*time)) == time,
          "a date survives being written");
  // In each form the day is the first number. A zone's offset or a leap second may move it.
  if (text.ends_with("GMT") && text.find("60") == text.npos) {
    Input input(text.substr(text.find_first_of(kDigits), 2));
    const std::chrono::year_month_day date(std::chrono::floor<std::chrono::days>(*time));
    require(take_number(input) == static_cast<unsigned>(date.day()), "a date is on the day that it names");
  }
  return true;
}

bool run_basic_date(std::string_view text) {
  const auto time = platform::parse_basic_date(text);
  require(!time || platform::basic_date(*time) == text, "a signature's time has one spelling");
  return time.has_value();
}

bool run_iso_date(std::string_view text) {
  const auto time = platform::parse_iso_date(text);
  require(!time || !has_four_digit_year(*time) || platform::parse_iso_date(platform::iso_date(*time)) == time,
          "an ISO date survives being written");
  return time.has_value();
}

enum class Verdict { serve, not_modified, failed };

Verdict verdict(const Fields& headers) try {
  const Summary object{.etag = std::string(kEtag), .modified_at = kModified};
  return api::check_read_conditions(headers, "", object) ? Verdict::not_modified : Verdict::serve;
} catch (const Error& error) {
  require(error.code() == Code::precondition_failed, "a condition fails in one way");
  return Verdict::failed;
}

bool run_conditions(std::string_view text) {
  const auto with = [text](const char* name) { return verdict({{name, std::string(text)}}); };
  const bool matches = with("if-match") == Verdict::serve;
  const bool matches_weakly = with("if-none-match") == Verdict::not_modified;
  require(matches ? matches_weakly : !matches_weakly || text.find("W/") != text.npos,
          "If-Match and If-None-Match differ only over weak tags");
  require(!matches_weakly || text.find(kEtag) != text.npos || text.find('*') != text.npos,
          "a list matches only if it has the tag or a star");
  require(
      etag_is_in(std::string(kEtag), *api::write_condition_in({{"if-match", std::string(text)}}).etag_in) == matches,
      "If-Match means the same to a write as to a read");

  const auto date = platform::parse_http_date(text);
  require((with("if-modified-since") == Verdict::not_modified) == (date && *date >= kModified) &&
              (with("if-unmodified-since") == Verdict::failed) == (date && *date < kModified),
          "a date is compared, and what is no date is ignored");
  require(verdict({{"if-match", "*"}, {"if-unmodified-since", std::string(text)}}) == Verdict::serve &&
              verdict({{"if-none-match", "other"}, {"if-modified-since", std::string(text)}}) == Verdict::serve,
          "a tag overrules a date");
  require(api::if_range_holds(text, {.etag = std::string(kEtag), .modified_at = kModified}) ==
              (text == kEtag || text == '"' + std::string(kEtag) + '"' || date == kModified),
          "If-Range takes the strong tag or the exact date");
  return matches_weakly || date;
}

}  // namespace

bool run(std::string_view bytes) {
  constexpr std::array kParsers{run_range, run_http_date, run_basic_date, run_conditions, run_iso_date};
  Input input(bytes);
  const auto parser = kParsers[input.take<uint8_t>() % kParsers.size()];
  return parser(input.rest());
}

Strings seeds() {
  Strings all;
  const auto add = [&all](uint8_t parser, const Strings& texts) {
    for (const std::string& text : texts) all.push_back(raw(parser) + text);
  };
  const std::string etag(kEtag);
  add(0, {"bytes=0-9", "bytes=5-", "bytes=-5", "bytes=18446744073709551615-18446744073709551616"});
  add(1, {"Sat, 28 Feb 2026 23:59:59 GMT", "Fri, 25 Dec 2026 12:00:00 +0100", "Friday, 25-Dec-26 12:00:00 GMT",
          "Fri Dec  4 12:00:00 2026"});
  add(2, {"20261225T120000Z", "20240229T235959Z"});
  add(3, {'"' + etag + '"', "\"a\", W/\"" + etag + '"', "*", "Fri, 25 Dec 2026 00:00:00 GMT"});
  add(4, {"2026-12-25T12:00:00Z", "2026-12-25T12:00:00.123456+01:00"});
  return all;
}

Strings dictionary() { return {"bytes=", "W/", ", ", "\"", "Feb", "Apr", "30", "31", " GMT", "-2359", "9999", "0000"}; }

}  // namespace crowfly::fuzz
