#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "gateway/access/policy/pattern.h"

namespace crowfly::gateway::access {

// One key under one operator of a statement's Condition.
class Condition {
 public:
  enum class Test { equal, equal_in_any_case, like, number, date, boolean, address, null };

  // Throws Error for what it could not evaluate.
  Condition(std::string_view operation, std::string_view key, std::vector<std::string> values);

  bool holds(const Facts& facts) const;
  const std::string& key() const { return key_; }  // As it was written.
  const Fact& fact() const { return fact_; }
  Test test() const { return test_; }
  bool is_negated() const { return is_negated_; }
  // Those without variables. In lower case, if the test ignores case.
  const std::vector<std::string>& values() const { return values_; }
  bool has_variables() const { return !patterns_.empty(); }
  const std::vector<double>& numbers() const { return numbers_; }
  // Whether it keeps a statement for everyone from being public, as AWS judges that.
  bool fixes_the_principal() const;

 private:
  enum class Quantifier { plain, any, all };
  struct Network {
    std::array<unsigned char, 16> address{};
    size_t bits = 0;
    bool is_v6 = false;
  };

  void read_operator(std::string_view operation);
  void read_value(std::string& value);
  bool matches_any(const std::string& fact, const Facts& facts) const;
  static std::optional<Network> network_in(std::string_view text);

  std::string key_;
  Fact fact_;
  Test test_{};
  Quantifier quantifier_{};
  bool is_negated_ = false;
  bool holds_if_absent_ = false;
  std::array<bool, 3> orders_{};  // For numbers and dates: whether a fact that is less, equal or greater matches.
  std::vector<std::string> values_;
  std::vector<Pattern> patterns_;  // The values that have variables.
  std::vector<double> numbers_;
  std::vector<Network> networks_;
};

}  // namespace crowfly::gateway::access
