#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "gateway/error.h"

namespace crowfly::gateway::access {

// Something of a request that a condition can ask about.
struct Fact {
  enum class Kind {
    source_ip,
    secure_transport,
    time,  // In seconds since 1970.
    principal_account,
    principal_arn,
    access_key,
    resource_account,
    auth_type,
    signature_version,
    version_id,
    http_header,   // Of the request itself.
    write_header,  // Of the write, wherever it travels.
    listing,       // A parameter.
    existing_tag,
    request_tag,
    request_tag_keys,
  };

  Kind kind{};
  std::string name;  // Of a header, a parameter or a tag.
};

// A fact's values. There is none if the request lacks it.
using Facts = std::function<std::vector<std::string>(const Fact&)>;

Error malformed_policy(const std::string& cause);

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
  const std::vector<std::string>& values() const { return values_; }  // In lower case, if the test ignores case.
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
  bool matches_any(const std::string& fact) const;
  static std::optional<Network> network_in(std::string_view text);

  std::string key_;
  Fact fact_;
  Test test_{};
  Quantifier quantifier_{};
  bool is_negated_ = false;
  bool holds_if_absent_ = false;
  std::array<bool, 3> orders_{};  // For numbers and dates: whether a fact that is less, equal or greater matches.
  std::vector<std::string> values_;
  std::vector<double> numbers_;
  std::vector<Network> networks_;
};

}  // namespace crowfly::gateway::access
