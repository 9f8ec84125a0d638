#include "gateway/access/policy/pattern.h"

#include <algorithm>

#include "gateway/access/policy/wildcard.h"
#include "platform/text.h"

namespace crowfly::gateway::access {
namespace {

// A * or ? that stands for itself becomes a byte that UTF-8 never has, in the pattern and in the text alike.
std::string without_wildcards(std::string_view text) {
  std::string plain(text);
  std::ranges::replace(plain, '*', '\xFE');
  std::ranges::replace(plain, '?', '\xFF');
  return plain;
}

// These are short, and the caller cannot choose them.
bool may_be_a_variable(Fact::Kind kind) {
  return kind == Fact::Kind::access_key || kind == Fact::Kind::principal_account || kind == Fact::Kind::principal_arn ||
         kind == Fact::Kind::principal_type || kind == Fact::Kind::resource_account || kind == Fact::Kind::source_ip;
}

}  // namespace

Pattern::Pattern(std::string_view text, bool has_wildcards) {
  if (has_wildcards && !has_variables(text)) {
    outline_ = text;
    return;
  }
  while (true) {
    const std::string_view fixed = text.substr(0, text.find("${"));
    outline_ += fixed;
    pieces_.push_back({std::nullopt, has_wildcards ? std::string(fixed) : without_wildcards(fixed)});
    text.remove_prefix(fixed.size());
    if (text.empty()) return;
    const size_t end = text.find('}');
    if (end == text.npos) throw malformed_policy("the variable " + std::string(text) + " lacks its }");
    add_variable(text.substr(2, end - 2));
    text.remove_prefix(end + 1);
  }
}

// NAME, or NAME, 'DEFAULT', or one of the three characters that have no other spelling.
void Pattern::add_variable(std::string_view inside) {
  if (inside == "*" || inside == "?" || inside == "$") {
    outline_ += '?';
    pieces_.push_back({std::nullopt, without_wildcards(inside)});
    return;
  }
  const auto refusal = [inside](const char* why) {
    return malformed_policy("the variable ${" + std::string(inside) + "} " + why);
  };
  const size_t comma = inside.find(',');
  Piece piece{Fact::named(platform::trimmed(inside.substr(0, comma)))};
  if (!may_be_a_variable(piece.variable->kind)) throw refusal("is not one that Crowfly evaluates");
  if (comma != inside.npos) {
    const std::string_view quoted = platform::trimmed(inside.substr(comma + 1));
    if (quoted.size() < 2 || quoted.front() != '\'' || quoted.back() != '\'')
      throw refusal("needs its default in single quotes");
    piece.text = quoted.substr(1, quoted.size() - 2);
  }
  outline_ += "?*";
  pieces_.push_back(std::move(piece));
}

std::optional<std::string> Pattern::filled_in(const Facts& facts) const {
  std::string pattern;
  for (const auto& [variable, text] : pieces_) {
    const std::vector<std::string> values = variable ? facts(*variable) : std::vector<std::string>();
    if (values.empty() && !text) return std::nullopt;
    pattern += !values.empty() ? without_wildcards(values[0]) : variable ? without_wildcards(*text) : *text;
  }
  return pattern;
}

bool Pattern::matches(std::string_view text, const Facts& facts) const {
  if (!varies()) return access::matches(outline_, text);
  const auto pattern = filled_in(facts);
  return pattern && access::matches(*pattern, without_wildcards(text));
}

bool Pattern::matches_in_any_case(std::string_view text, const Facts& facts) const {
  const auto pattern = varies() ? filled_in(facts) : outline_;
  return pattern && access::matches(platform::lower_case(*pattern), platform::lower_case(without_wildcards(text)));
}

}  // namespace crowfly::gateway::access
