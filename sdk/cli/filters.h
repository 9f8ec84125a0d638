#pragma once

#include <string>
#include <vector>

namespace crowfly::cli {

// --include and --exclude, as in the aws cli. Names are from the top of the folder. Each is included at first, and the
// last rule that matches it decides.
struct Filters {
  struct Rule {
    bool includes = false;
    std::string pattern;  // * and ? match a slash too.
  };

  void check() const;  // Throws UsageError for rules that cannot do what they seem to.
  bool admit(const std::string& name) const;
  // Not if it is beneath a folder that an --exclude names, though that pattern matches nothing in the folder.
  bool admit_deletion(const std::string& name) const;
  // Whether the name is excluded with no --include to follow, so that it does not matter what it is.
  bool rule_out(const std::string& name) const;
  bool rule_out_all_beneath(const std::string& folder) const;  // It ends in a slash.

  std::vector<Rule> rules;
};

}  // namespace crowfly::cli
