#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "crowfly/error.h"
#include "sdk/cli/filters.h"

namespace crowfly::cli {

// Visits each file beneath a folder that the filters admit, with its name from there. It passes over the temporary
// files of downloads.
struct Walk {
  void run(const std::filesystem::path& folder) const;  // Throws Error if `folder` is none.

  const Filters& filters;
  // As the aws cli does. Otherwise it passes over links, over all else that is neither a file nor a folder, and over
  // what another process deletes meanwhile.
  bool follows_links = true;
  std::function<void(const std::string& name)> visit;
  std::function<void(const Error&)> fail;  // For what it cannot read.
};

}  // namespace crowfly::cli
