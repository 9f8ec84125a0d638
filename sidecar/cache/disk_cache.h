#pragma once

#include <array>
#include <atomic>
#include <filesystem>
#include <mutex>
#include <optional>
#include <span>

#include "platform/descriptor.h"
#include "platform/locked_file.h"
#include "sidecar/cache/chunk_key.h"

namespace crowfly::sidecar {

// Chunks in one file on a local drive. Any thread may call it, and each call blocks. A failure only counts as a miss.
//
// The file is a row of sets, each a block of slots and then their chunks, and a key's hash chooses its set. So it
// needs no index in memory, and nothing is read at the start. Nothing is synced either: a slot has a checksum of its
// key and its chunk, so whatever a crash or a race leaves half written is a miss.
class DiskCache {
 public:
  static constexpr size_t kWays = 32;
  static constexpr uint64_t kSetBytes = layout::kBlockBytes + kWays * kEntryBytes;

  // Without a size, it keeps the file's, or takes half of the free space. Throws std::runtime_error.
  DiskCache(const std::filesystem::path& folder, std::optional<uint64_t> bytes);

  uint64_t size_bytes() const { return sets_ * kSetBytes; }
  bool read(const ChunkKey& key, std::span<std::byte> into);
  bool write(const ChunkKey& key, std::span<const std::byte> bytes);
  void erase(const ChunkKey& key);

 private:
  class Set;

  bool note(bool succeeded);

  platform::LockedFile lock_;
  platform::Descriptor file_;
  uint64_t sets_ = 0;
  std::array<std::mutex, 64> set_mutexes_;
  std::atomic_flag has_warned_;
};

}  // namespace crowfly::sidecar
