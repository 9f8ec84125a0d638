#include "gateway/access/policy/condition.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cmath>

#include "gateway/access/policy/wildcard.h"
#include "platform/dates.h"
#include "platform/text.h"

namespace crowfly::gateway::access {
namespace {

using Kind = Fact::Kind;

std::optional<double> number_in(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() && std::isfinite(number) ? std::optional(number)
                                                                                           : std::nullopt;
}

std::optional<double> seconds_in(const std::string& text) {
  auto date = platform::parse_iso_date(text);
  if (!date) date = platform::parse_iso_date(text + "T00:00:00Z");
  return date ? std::chrono::duration<double>(date->time_since_epoch()).count() : number_in(text);
}

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

}  // namespace

Condition::Condition(std::string_view operation, std::string_view key, std::vector<std::string> values)
    : key_(key), fact_(Fact::named(key)), values_(std::move(values)) {
  read_operator(operation);
  // Otherwise it would never match, and a Deny would be no protection.
  const bool fits =
      test_ == Test::null || ((test_ == Test::address) == (fact_.kind == Kind::source_ip) &&
                              (fact_.is_date() ? test_ == Test::date || test_ == Test::number : test_ != Test::date));
  if (!fits) throw malformed_policy(std::string(operation) + " does not apply to " + std::string(key));
  if (test_ == Test::equal || test_ == Test::equal_in_any_case || test_ == Test::like) {
    for (const std::string& value : values_) {
      if (Pattern::has_variables(value)) patterns_.emplace_back(value, test_ == Test::like);
    }
    std::erase_if(values_, Pattern::has_variables);
  }
  for (std::string& value : values_) read_value(value);
}

void Condition::read_operator(std::string_view operation) {
  struct Named {
    std::string_view name;
    Test test;
    bool is_negated = false;
  };
  static constexpr Named kNamed[] = {{"StringEquals", Test::equal},
                                     {"StringNotEquals", Test::equal, true},
                                     {"StringEqualsIgnoreCase", Test::equal_in_any_case},
                                     {"StringNotEqualsIgnoreCase", Test::equal_in_any_case, true},
                                     {"StringLike", Test::like},
                                     {"StringNotLike", Test::like, true},
                                     {"ArnEquals", Test::like},
                                     {"ArnLike", Test::like},
                                     {"ArnNotEquals", Test::like, true},
                                     {"ArnNotLike", Test::like, true},
                                     {"Bool", Test::boolean},
                                     {"IpAddress", Test::address},
                                     {"NotIpAddress", Test::address, true}};
  static constexpr std::pair<std::string_view, std::array<bool, 3>> kOrders[] = {
      {"Equals", {false, true, false}},      {"NotEquals", {false, true, false}},
      {"LessThan", {true, false, false}},    {"LessThanEquals", {true, true, false}},
      {"GreaterThan", {false, false, true}}, {"GreaterThanEquals", {false, true, true}}};
  constexpr std::string_view kIfExists = "IfExists";

  if (operation == "Null") {
    test_ = Test::null;
    return;
  }
  std::string_view rest = operation;
  if (take_prefix(rest, "ForAnyValue:")) {
    quantifier_ = Quantifier::any;
  } else if (take_prefix(rest, "ForAllValues:")) {
    quantifier_ = Quantifier::all;
  }
  holds_if_absent_ = rest.ends_with(kIfExists);
  if (holds_if_absent_) rest.remove_suffix(kIfExists.size());
  if (const auto* named = std::ranges::find(kNamed, rest, &Named::name); named != std::end(kNamed)) {
    test_ = named->test;
    is_negated_ = named->is_negated;
    return;
  }
  const bool is_date = take_prefix(rest, "Date");
  const bool is_ordered = is_date || take_prefix(rest, "Numeric");
  const auto* order = std::ranges::find_if(kOrders, [rest](const auto& one) { return one.first == rest; });
  if (!is_ordered || order == std::end(kOrders)) {
    throw malformed_policy("the condition operator " + std::string(operation) + " is not one that Crowfly evaluates");
  }
  test_ = is_date ? Test::date : Test::number;
  is_negated_ = rest == "NotEquals";
  orders_ = order->second;
}

void Condition::read_value(std::string& value) {
  const auto require = [&value](bool is_right, const char* what) {
    if (!is_right) throw malformed_policy("the condition's value \"" + value + "\" is not " + what);
  };
  if (test_ == Test::equal_in_any_case || test_ == Test::boolean || test_ == Test::null)
    value = platform::lower_case(value);
  if (test_ == Test::boolean || test_ == Test::null) require(value == "true" || value == "false", "true or false");
  if (test_ == Test::number || test_ == Test::date) {
    const auto number = test_ == Test::date ? seconds_in(value) : number_in(value);
    require(number.has_value(), test_ == Test::date ? "a date, such as 2027-01-31T12:00:00Z" : "a number");
    numbers_.push_back(number.value_or(0));
  }
  if (test_ == Test::address) {
    const auto network = network_in(value);
    require(network.has_value(), "an address or a range of them, such as 10.1.0.0/16");
    networks_.push_back(network.value_or(Network()));
  }
}

std::optional<Condition::Network> Condition::network_in(std::string_view text) {
  const size_t slash = text.find('/');
  const std::string address(text.substr(0, std::min(slash, text.find('%'))));
  Network network{.is_v6 = address.find(':') != address.npos};
  const size_t all_bits = network.is_v6 ? 128 : 32;
  network.bits = slash == text.npos ? all_bits : platform::parse_number(text.substr(slash + 1)).value_or(SIZE_MAX);
  const bool is_sound = network.bits <= all_bits &&
                        inet_pton(network.is_v6 ? AF_INET6 : AF_INET, address.c_str(), network.address.data()) == 1;
  return is_sound ? std::optional(network) : std::nullopt;
}

bool Condition::matches_any(const std::string& fact, const Facts& facts) const {
  for (const Pattern& pattern : patterns_) {
    if (test_ == Test::equal_in_any_case ? pattern.matches_in_any_case(fact, facts) : pattern.matches(fact, facts))
      return true;
  }
  if (test_ == Test::number || test_ == Test::date) {
    const auto number = number_in(fact);
    return number && std::ranges::any_of(
                         numbers_, [&](double value) { return orders_[int{*number >= value} + int{*number > value}]; });
  }
  if (test_ == Test::address) {
    const auto host = network_in(fact);
    if (!host) return false;
    return std::ranges::any_of(networks_, [&](const Network& network) {
      for (size_t bit = 0; bit < network.bits; ++bit) {
        if (((network.address[bit / 8] ^ host->address[bit / 8]) & (0x80U >> (bit % 8))) != 0) return false;
      }
      return network.is_v6 == host->is_v6;
    });
  }
  if (test_ == Test::like)
    return std::ranges::any_of(values_, [&](const std::string& pattern) { return matches(pattern, fact); });
  return std::ranges::count(values_, test_ == Test::equal ? fact : platform::lower_case(fact)) > 0;
}

bool Condition::holds(const Facts& facts) const {
  const std::vector<std::string> found = facts(fact_);
  if (test_ == Test::null) return std::ranges::count(values_, found.empty() ? "true" : "false") > 0;
  if (found.empty() && holds_if_absent_) return true;
  const auto passes = [&](const std::string& fact) { return matches_any(fact, facts) != is_negated_; };
  const bool needs_all = quantifier_ == Quantifier::all || (quantifier_ == Quantifier::plain && is_negated_);
  return needs_all ? std::ranges::all_of(found, passes) : std::ranges::any_of(found, passes);
}

bool Condition::fixes_the_principal() const {
  if (is_negated_ || holds_if_absent_ || has_variables() || quantifier_ == Quantifier::all) return false;
  if (test_ == Test::address) {
    return std::ranges::all_of(networks_, [](const Network& one) { return one.bits >= (one.is_v6 ? 32U : 8U); });
  }
  const bool is_of_principal =
      fact_.kind == Kind::principal_account || fact_.kind == Kind::principal_arn || fact_.kind == Kind::access_key;
  return is_of_principal && (test_ == Test::equal || test_ == Test::like) &&
         std::ranges::all_of(values_, [](const std::string& value) { return value.find_first_of("*?") == value.npos; });
}

}  // namespace crowfly::gateway::access
