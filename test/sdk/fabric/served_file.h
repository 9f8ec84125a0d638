#pragma once

#include <fstream>
#include <optional>

#include "platform/locked_file.h"
#include "target/target.h"
#include "test/sdk/fabric/driver.h"
#include "test/support/scratch_folder.h"

namespace crowfly::test {

inline Bytes read_file(const std::filesystem::path& path, uint64_t offset, size_t count) {
  Bytes bytes(count);
  std::ifstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.seekg(static_cast<std::streamoff>(offset)).read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
  return bytes;
}

// A blank file, and the software target serving it on loopback.
struct ServedFile {
  static constexpr uint64_t kBytes = 32 * kMiB;
  static constexpr const char* kNqn = "nqn.2026-01.io.crowfly:test";

  explicit ServedFile(target::Options options = {}, uint32_t block_bytes = 4096) {
    platform::create_sparse_file(path, kBytes);
    options.subsystems = {{kNqn, path, block_bytes}};
    target.emplace(options);
    over_tcp = {.host = options.host, .port = target->port(), .nqn = kNqn, .nsid = 1};
  }

  ScratchFolder folder;
  std::filesystem::path path = folder.path() / "device";
  std::optional<target::Target> target;
  fabric::Address over_tcp;
  fabric::Address as_block{.transport = fabric::Transport::block, .file = path};
};

}  // namespace crowfly::test
