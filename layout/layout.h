#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "layout/cipher.h"
#include "layout/ids.h"

namespace crowfly::layout {

inline constexpr uint64_t kBlockBytes = 4096;
inline constexpr uint64_t kMaxShardBlocks = (64 << 20) / kBlockBytes;
inline constexpr size_t kMaxSegmentShards = 64;
inline constexpr uint32_t kMaxParityShards = 4;
inline constexpr uint64_t kMaxBlobBytes = uint64_t{1} << 40;
inline constexpr size_t kMaxBlobShards = 32'768;  // Not counting parity.
inline constexpr uint64_t kMaxObjectBytes = uint64_t{5} << 40;

// What this release writes. Readers take all three from the layout.
inline constexpr uint32_t kChunkBytes = 64 << 10;
inline constexpr uint32_t kStripeUnitBytes = 1 << 20;
inline constexpr uint64_t kMaxInlineChecksums = 16;

constexpr uint64_t divide_up(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit; }
constexpr uint64_t round_up(uint64_t value, uint64_t unit) { return divide_up(value, unit) * unit; }

struct Extent {
  DeviceId device{};
  uint64_t first_block = 0;
  uint64_t blocks = 0;

  uint64_t end_block() const { return first_block + blocks; }
  uint64_t offset_bytes() const { return first_block * kBlockBytes; }
  bool operator==(const Extent&) const = default;
};

// A written shard has either `checksums` or `table_digest`; one that is only reserved has neither.
struct Shard {
  Extent extent;
  std::vector<uint32_t> checksums;  // CRC32C of each chunk.
  std::string table_digest;         // SHA-256 of the table that starts in the first block after the data.

  std::string tags;  // Of each chunk, if it has those and they are not in its table.
  bool operator==(const Shard&) const = default;
};

// A run of a blob's bytes, dealt in stripe units over its data shards in turn. Any `parity` of its shards can be lost.
// With one data shard, the parity shards are copies of it.
struct Segment {
  uint64_t offset = 0;  // In the blob.
  uint64_t bytes = 0;
  uint32_t stripe_unit_bytes = kStripeUnitBytes;
  uint32_t chunk_bytes = kChunkBytes;
  std::vector<Shard> shards;  // The data shards, then the parity shards.
  uint32_t parity = 0;
  bool is_encrypted = false;  // Its checksums and parity are then of ciphertext.

  uint64_t end() const { return offset + bytes; }
  size_t data_shards() const { return shards.size() - parity; }
  bool is_coded() const { return parity > 0 && data_shards() > 1; }
  size_t shards_on(const std::set<DeviceId>& devices) const;
  uint64_t shard_bytes(size_t shard) const;  // A parity shard is as long as the first.
  uint64_t shard_chunks(size_t shard) const { return divide_up(shard_bytes(shard), chunk_bytes); }
  bool has_tags(size_t shard) const { return is_encrypted && (shard < data_shards() || !is_coded()); }
  // The checksums, and then any tags.
  uint64_t table_bytes(size_t shard) const {
    return shard_chunks(shard) * (sizeof(uint32_t) + (has_tags(shard) ? kTagBytes : 0));
  }
  // Which chunk of the blob lies at that offset in a data shard.
  uint64_t chunk_in_blob(size_t shard, uint64_t shard_offset) const;
  // The blocks that a shard takes as this release writes it, with all its tables.
  uint64_t shard_blocks(size_t shard) const;

  // Where in its extent a shard has its own table of checksums.
  uint64_t table_offset(size_t shard) const { return round_up(shard_bytes(shard), kBlockBytes); }
  // Where in its extent each parity shard of a coded segment has a data shard's table, which verifies what is rebuilt.
  uint64_t spare_table_offset(size_t shard) const;
  bool operator==(const Segment&) const = default;
};

// Which placement of which blob.
struct BlobVersion {
  BlobId id;
  uint64_t generation = 1;

  auto operator<=>(const BlobVersion&) const = default;
};

// A run of an object's bytes that is a run of one blob's.
struct Piece {
  uint64_t object_offset = 0;
  uint64_t length = 0;
  BlobVersion blob;
  uint64_t blob_offset = 0;
  std::vector<Segment> segments;  // Consecutive; at least those that the piece touches.
  std::string key;                // Of the blob, if its segments are encrypted.

  uint64_t object_end() const { return object_offset + length; }
  bool operator==(const Piece&) const = default;
};

struct Layout {
  uint64_t size = 0;          // Of the whole object.
  std::vector<Piece> pieces;  // Consecutive; all of the object, or a range of it.

  bool covers(uint64_t offset, uint64_t length) const;
  std::vector<BlobVersion> blobs() const;  // Each once.
  bool operator==(const Layout&) const = default;
};

// Checksums as they lie in a table on a device, and back.
std::string pack_checksums(std::span<const uint32_t> checksums);
std::vector<uint32_t> unpack_checksums(std::string_view packed);

enum class Stage { reserved, written };

// These throw GeometryError unless the geometry is sound: then no plan made from it leaves the extents that it names.
void validate(std::span<const Segment> segments, Stage stage);
void validate(const Layout& layout);
void validate_key(std::span<const Segment> segments, std::string_view key);  // There is one if they need one.

// Only what a range of the object needs. Requires layout.covers(offset, length).
Layout slice(const Layout& layout, uint64_t offset, uint64_t length);

Layout layout_of(const BlobVersion& blob, const Segment& segment);  // As an object of its own.

// The pieces, or segments, that a range touches.
std::span<const Piece> touching(std::span<const Piece> pieces, uint64_t offset, uint64_t length);
std::span<const Segment> touching(std::span<const Segment> segments, uint64_t offset, uint64_t length);

}  // namespace crowfly::layout
