#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "sdk/cli/console.h"

namespace crowfly::cli {

using FileVisitor = std::function<void(const std::filesystem::path& file, const std::string& name)>;

// Visits each file beneath a folder, with its name from there. It follows symbolic links, as the aws cli does, and
// tells the console of what it cannot read. Throws Error if `folder` is none.
void walk_files(const std::filesystem::path& folder, Console& console, const FileVisitor& visit);

}  // namespace crowfly::cli
