#pragma once

#include <filesystem>

namespace crowfly::platform {

// Whether the file is in the folder or below it, once links are followed. Neither need exist.
inline bool is_within(const std::filesystem::path& folder, const std::filesystem::path& file) {
  const auto real = [](const std::filesystem::path& path) { return weakly_canonical(absolute(path)); };
  const std::filesystem::path relative = real(file).lexically_relative(real(folder));
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace crowfly::platform
