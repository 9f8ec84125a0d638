#pragma once

// AWS's config files, read by the rules of Python's configparser and of botocore on top of it. A file that meant one
// thing to boto3 and another here could make the two act as different identities.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace crowfly::client::credentials {

// Names are in lower case. The lines of a value that goes on in indented lines are joined by \n.
using Settings = std::map<std::string, std::string>;

struct IniFile {
  struct Section {
    std::string name;
    Settings settings;
  };

  Settings with_defaults(const Section& section) const;
  std::optional<Settings> find(std::string_view name) const;  // With the defaults.

  std::vector<Section> sections;  // In the file's order, without [DEFAULT].
  Settings defaults;              // Those of [DEFAULT].
};

// Throws std::invalid_argument, whose text starts with the line's number and quotes no value.
IniFile parse_ini(std::string_view text);

// Of the lines of the form `name = value`. That is what a setting holds whose own line has no value.
Settings parse_assignments(std::string_view text);

}  // namespace crowfly::client::credentials
