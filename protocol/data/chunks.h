#pragma once

// How a sidecar is asked for chunks, by the SDK and by its peers (docs/reference/protocol.md#sidecars).

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "protocol/data/messages.h"

namespace crowfly::protocol {

// What only those with direct access to a pool know.
struct PoolKeys {
  std::vector<layout::DeviceId> devices;
  std::string current;                // To connect with. Each is text.
  std::vector<std::string> accepted;  // With that of the next period, and those of the last two.
};

struct PoolKeyList {
  ClusterState cluster;
  std::chrono::milliseconds period{};  // How often the keys change.
  std::vector<PoolKeys> pools;

  const PoolKeys* of_device(layout::DeviceId device) const;  // Or null.
};

// The reply to GET pool-keys, which only those who know the request's secret key can open.
struct SealedPoolKeys {
  static SealedPoolKeys of(const PoolKeyList& list, std::string_view secret_key);
  PoolKeyList open(std::string_view secret_key) const;  // Throws FormatError.

  layout::ClusterId cluster;
  std::string sealed;  // In base64.
};

// Whole blocks of a shard, from the start of a chunk or of a checksum table. It names the blocks as well as the blob,
// so that nobody can have other bytes cached under a blob's name.
struct ChunkRange {
  layout::ClusterId cluster;  // A connection implies it.
  layout::BlobVersion blob;
  layout::DeviceId device{};
  uint64_t first_block = 0;  // Of the shard's extent.
  uint64_t offset = 0;       // In the extent, in bytes.
  uint32_t bytes = 0;

  uint64_t device_offset() const { return first_block * layout::kBlockBytes + offset; }
  bool operator==(const ChunkRange&) const = default;
};

struct ChunkQuery {
  enum class Kind : uint8_t {
    ping,
    read,
    read_or_fail_fast,  // Another shard would do.
    discard,            // Its bytes did not match their checksums. It has no answer.
  };
  using Wire = std::array<std::byte, 52>;

  Kind kind = Kind::ping;
  uint32_t tag = 0;
  ChunkRange range{};

  Wire encode() const;
  static ChunkQuery decode(const Wire& wire);  // Throws FormatError.
  bool operator==(const ChunkQuery&) const = default;
};

struct ChunkAnswer {
  enum class Kind : uint8_t {
    pong,
    bytes,  // They follow.
    slow,   // The device is, and the read could fail fast.
    failed,
  };
  using Wire = std::array<std::byte, 8>;

  Kind kind = Kind::pong;
  uint32_t tag = 0;

  Wire encode() const;
  static ChunkAnswer decode(const Wire& wire);  // Throws FormatError.
  bool operator==(const ChunkAnswer&) const = default;
};

inline constexpr size_t kMaxChunkReads = 256;  // Unanswered, on one connection.

}  // namespace crowfly::protocol
