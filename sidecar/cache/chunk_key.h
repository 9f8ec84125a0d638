#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <type_traits>

#include "layout/crc.h"
#include "protocol/data/chunks.h"

namespace crowfly::sidecar {

// A cache's entry is one chunk, or as much of a checksum table.
inline constexpr uint32_t kEntryBytes = layout::kChunkBytes;

// Blobs never change, and repair gives them a new generation, so an entry is never out of date.
struct ChunkKey {
  // Of the range's entry with that index.
  static ChunkKey of(const protocol::ChunkRange& range, size_t index) {
    const uint32_t skipped = index * kEntryBytes;
    return {range.cluster, range.blob, range.device_offset() + skipped, range.device,
            std::min(range.bytes - skipped, kEntryBytes)};
  }
  static size_t count_in(const protocol::ChunkRange& range) { return layout::divide_up(range.bytes, kEntryBytes); }

  // The same in every process, since it says where an entry lies on the disk.
  uint64_t hash() const { return mixed(layout::crc64nvme(std::as_bytes(std::span(this, 1)))); }
  // A CRC is linear, so neighbours would differ in a pattern.
  static uint64_t mixed(uint64_t value) {
    for (const uint64_t odd : {0x9e3779b97f4a7c15, 0xd6e8feb86659fd93}) value = (value ^ (value >> 32)) * odd;
    return value ^ (value >> 32);
  }
  bool operator==(const ChunkKey&) const = default;

  layout::ClusterId cluster;
  layout::BlobVersion blob;
  uint64_t device_offset = 0;
  layout::DeviceId device{};
  uint32_t bytes = 0;

  struct Hash {
    // The processor has an instruction for this one.
    size_t operator()(const ChunkKey& key) const { return mixed(layout::crc32c(std::as_bytes(std::span(&key, 1)))); }
  };
};
static_assert(std::has_unique_object_representations_v<ChunkKey>);

}  // namespace crowfly::sidecar
