#pragma once

#include <cstdint>
#include <filesystem>

#include "platform/descriptor.h"

namespace crowfly::platform {

// Durably makes a sparse file with mode 0600, all or nothing. Requires that it does not exist.
// Throws std::runtime_error.
void create_sparse_file(const std::filesystem::path& path, uint64_t bytes);

// An exclusive lock on a file, folder or block device, held until destruction or the end of the process.
class LockedFile {
 public:
  // Throws std::runtime_error, at once, if the path is missing or another process has the lock.
  explicit LockedFile(const std::filesystem::path& path);

 private:
  Descriptor descriptor_;
};

}  // namespace crowfly::platform
