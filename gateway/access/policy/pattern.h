#pragma once

#include "gateway/access/policy/fact.h"

namespace crowfly::gateway::access {

// A resource or a condition's value, which may have wildcards, and variables such as ${aws:username}.
class Pattern {
 public:
  static bool has_variables(std::string_view text) { return text.find("${") != text.npos; }

  // Throws Error for a variable that is not evaluated.
  explicit Pattern(std::string_view text, bool has_wildcards = true);

  // Never, if the request lacks a variable that has no default. What a variable stands for is no wildcard.
  bool matches(std::string_view text, const Facts& facts) const;
  bool matches_in_any_case(std::string_view text, const Facts& facts) const;

  // With wildcards in place of its variables, so that it matches all that it ever could.
  const std::string& outline() const { return outline_; }
  bool varies() const { return !pieces_.empty(); }

 private:
  struct Piece {
    std::optional<Fact> variable;
    std::optional<std::string> text;  // The variable's default, if it is one.
  };

  void add_variable(std::string_view inside);
  std::optional<std::string> filled_in(const Facts& facts) const;

  std::string outline_;
  std::vector<Piece> pieces_;  // None if the outline says it all.
};

}  // namespace crowfly::gateway::access
