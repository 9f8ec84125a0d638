#pragma once

// The variables and files that settings and tokens come from. Each call throws Error if it cannot read one.

#include <optional>
#include <string>

#include "sdk/client/credentials/ini.h"

namespace crowfly::client::credentials {

// botocore tells a variable that is empty from one that is not set.
std::optional<std::string> variable_if_set(const char* name);

std::string expanded(const std::string& path);  // With ~ and $NAME replaced.
std::string in_home(const std::string& name);   // Empty if the user has no home folder.

std::string read_file(const std::string& path);

struct ConfigFile {
  // As in botocore, whatever is not a regular file counts as an empty one.
  explicit ConfigFile(std::string location);

  std::string path;
  IniFile contents;
};

}  // namespace crowfly::client::credentials
