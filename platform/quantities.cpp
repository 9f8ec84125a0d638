#include "platform/quantities.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>

#include "platform/text.h"

namespace crowfly::platform {
namespace {

using Wide = __uint128_t;

constexpr const char* kSizeForm = "give a number and a unit, such as 500MB or 1.5GiB";
constexpr const char* kDurationForm = "give a number and a unit, such as 500ms, 30s, 1.5h or 1h30m";

// A number and the letters after it.
struct Term {
  uint64_t whole = 0;
  uint64_t fraction = 0;
  uint64_t scale = 1;  // What the fraction is out of.
  std::string unit;

  // Rounded up, so that nothing small becomes the 0 that turns a setting off.
  Wide times(uint64_t factor) const { return Wide{whole} * factor + (Wide{fraction} * factor + scale - 1) / scale; }
};

std::string_view take_run(std::string_view& text, std::string_view letters) {
  const std::string_view run = text.substr(0, text.find_first_not_of(letters));
  text.remove_prefix(run.size());
  return run;
}

// From the front of a text in lower case.
Term take_term(std::string_view& text, const char* form) {
  constexpr std::string_view kDigits = "0123456789";
  constexpr size_t kMostPlaces = 18;
  const std::string_view whole = take_run(text, kDigits);
  const bool has_point = text.starts_with('.');
  text.remove_prefix(has_point ? 1 : 0);
  const std::string_view places = take_run(text, kDigits);
  if ((has_point ? places : whole).empty() || places.size() > kMostPlaces) throw std::invalid_argument(form);
  if (!whole.empty() && !parse_number(whole)) throw std::invalid_argument("it is too large");
  Term term{parse_number(whole).value_or(0), parse_number(places).value_or(0), 1, ""};
  for (size_t place = 0; place < places.size(); ++place) term.scale *= 10;
  text = trimmed(text);
  term.unit = take_run(text, "abcdefghijklmnopqrstuvwxyz");
  text = trimmed(text);
  return term;
}

std::optional<uint64_t> bytes_in(std::string_view unit) {
  if (unit.empty() || unit == "b" || unit == "byte" || unit == "bytes") return 1;
  if (unit.ends_with('b')) unit.remove_suffix(1);
  const size_t power = std::string_view("kmgtpe").find(unit.front());
  const bool is_binary = unit.substr(1) == "i";
  if (power == std::string_view::npos || (unit.size() > 1 && !is_binary)) return std::nullopt;
  uint64_t bytes = 1;
  for (size_t step = 0; step <= power; ++step) bytes *= is_binary ? 1024 : 1000;
  return bytes;
}

// Zero if it is no unit.
std::chrono::microseconds time_in(std::string_view unit) {
  using namespace std::chrono_literals;
  const auto is_one_of = [unit](std::string_view names) {
    return std::ranges::count(split_list(names, ' '), unit) > 0;
  };
  if (is_one_of("us usec")) return 1us;
  if (is_one_of("ms msec millisecond milliseconds")) return 1ms;
  if (is_one_of("s sec secs second seconds")) return 1s;
  if (is_one_of("m min mins minute minutes")) return 1min;
  if (is_one_of("h hr hrs hour hours")) return 1h;
  if (is_one_of("d day days")) return 24h;
  if (is_one_of("w week weeks")) return 7 * 24h;
  return {};
}

template <class Number>
Number narrowed(Wide value) {
  if (value > static_cast<Wide>(std::numeric_limits<Number>::max())) throw std::invalid_argument("it is too large");
  return static_cast<Number>(value);
}

}  // namespace

uint64_t parse_size(std::string_view text) {
  const std::string lower = lower_case(trimmed(text));
  std::string_view rest = lower;
  if (rest.starts_with("0x")) {
    if (const auto bytes = parse_number(rest.substr(2), 16)) return *bytes;
  }
  const Term term = take_term(rest, kSizeForm);
  const std::optional<uint64_t> unit = bytes_in(term.unit);
  // Some write a thousand bytes as 1.000.
  if (!unit || !rest.empty() || (*unit == 1 && term.scale > 1)) throw std::invalid_argument(kSizeForm);
  return narrowed<uint64_t>(term.times(*unit));
}

uint64_t parse_rate(std::string_view text) {
  text = trimmed(text);
  return parse_size(text.substr(0, text.size() - (text.ends_with("/s") ? 2 : 0)));
}

std::chrono::microseconds parse_duration(std::string_view text, std::chrono::microseconds bare_unit) {
  const std::string lower = lower_case(trimmed(text));
  if (lower == "0") return {};
  std::string_view rest = lower;
  Wide total = 0;
  std::optional<std::chrono::microseconds> previous;
  do {
    const Term term = take_term(rest, kDurationForm);
    const bool is_bare = term.unit.empty() && !previous && rest.empty();
    const std::chrono::microseconds unit = is_bare ? bare_unit : time_in(term.unit);
    // Each unit is smaller than the last, so 1m30m is a slip and not 31 minutes.
    if (unit.count() == 0 || (previous && unit >= *previous)) throw std::invalid_argument(kDurationForm);
    total += term.times(unit.count());
    previous = unit;
  } while (!rest.empty());
  return std::chrono::microseconds(narrowed<int64_t>(total));
}

}  // namespace crowfly::platform
