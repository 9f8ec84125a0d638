#include "sdk/cli/filters.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <clocale>

#include "sdk/cli/commands.h"

namespace crowfly::cli {
namespace {

// In UTF-8 whatever the user's locale is, so that ? is one character on every node.
bool is_match(const Filters::Rule& rule, const std::string& name) {
  static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t before = uselocale(kUtf8);
  const int result = fnmatch(rule.pattern.c_str(), name.c_str(), FNM_NOESCAPE);
  uselocale(before);
  return result == 0;
}

bool is_any_last_exclude(const std::vector<Filters::Rule>& rules, const auto& fits) {
  return std::any_of(rules.rbegin(), std::ranges::find(rules.rbegin(), rules.rend(), true, &Filters::Rule::includes),
                     fits);
}

}  // namespace

void Filters::check() const {
  for (const auto& [includes, pattern] : rules) {
    const std::string option = (includes ? "--include " : "--exclude ") + pattern;
    if (pattern.empty()) throw UsageError(option + "has an empty pattern");
    if (pattern.starts_with('/') || pattern.starts_with("./") || pattern.starts_with("s3://")) {
      throw UsageError(option + " would match nothing: a pattern starts at the top of the folder, as logs/* does");
    }
    if (pattern.ends_with('/') && !pattern.ends_with("*/")) {
      throw UsageError(fmt::format("{} would not match what that folder holds; write '{}*'", option, pattern));
    }
  }
  if (!rules.empty() && std::ranges::all_of(rules, &Rule::includes)) {
    throw UsageError("everything is included already; to take only what --include names, put --exclude '*' before it");
  }
}

bool Filters::admit(const std::string& name) const {
  const auto last = std::find_if(rules.rbegin(), rules.rend(), [&](const Rule& rule) { return is_match(rule, name); });
  return last == rules.rend() || last->includes;
}

bool Filters::admit_deletion(const std::string& name) const {
  for (size_t slash = name.find('/'); slash != std::string::npos; slash = name.find('/', slash + 1)) {
    const std::string folder = name.substr(0, slash);
    // An --exclude that ends in * matches what the folder holds too, so admit() weighs it.
    const auto last = std::find_if(rules.rbegin(), rules.rend(), [&](const Rule& rule) {
      return (rule.includes || !rule.pattern.ends_with('*')) && is_match(rule, folder);
    });
    if (last != rules.rend() && !last->includes) return false;
  }
  return admit(name);
}

bool Filters::rule_out(const std::string& name) const {
  return is_any_last_exclude(rules, [&](const Rule& rule) { return is_match(rule, name); });
}

bool Filters::rule_out_all_beneath(const std::string& folder) const {
  return is_any_last_exclude(rules,
                             [&](const Rule& rule) { return rule.pattern.ends_with('*') && is_match(rule, folder); });
}

}  // namespace crowfly::cli
