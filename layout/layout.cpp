#include "layout/layout.h"

#include <algorithm>
#include <bit>
#include <boost/endian/conversion.hpp>
#include <cassert>

namespace crowfly::layout {
namespace {

constexpr size_t kTableDigestBytes = 32;
constexpr uint64_t kMaxDeviceBlocks = uint64_t{1} << 48;

void require(bool sound, const char* otherwise) {
  if (!sound) throw GeometryError(otherwise);
}

uint64_t table_blocks(const Segment& segment, size_t shard) {
  return divide_up(segment.table_bytes(shard), kBlockBytes);
}

void validate_shard(const Segment& segment, size_t index, Stage stage) {
  const Shard& shard = segment.shards[index];
  const uint64_t chunks = segment.shard_chunks(index);
  require(chunks > 0, "a segment has more shards than stripe units");
  require(shard.extent.blocks <= kMaxShardBlocks, "a shard is longer than 64 MiB");
  require(shard.extent.first_block < kMaxDeviceBlocks, "a shard starts beyond any device");
  uint64_t blocks = divide_up(segment.shard_bytes(index), kBlockBytes);
  if (stage == Stage::reserved) {
    blocks = segment.shard_blocks(index);
  } else if (shard.table_digest.empty()) {
    require(shard.checksums.size() == chunks, "a shard does not have one checksum for each chunk");
    require(shard.tags.size() == (segment.has_tags(index) ? chunks * kTagBytes : 0),
            "a shard does not have one tag for each encrypted chunk");
  } else {
    require(shard.checksums.empty() && shard.tags.empty() && shard.table_digest.size() == kTableDigestBytes,
            "a shard's table digest is not one SHA-256 alone");
    blocks += table_blocks(segment, index);
  }
  const Shard& first = segment.shards[0];
  require(
      stage == Stage::reserved || segment.data_shards() > 1 ||
          (shard.checksums == first.checksums && shard.tags == first.tags && shard.table_digest == first.table_digest),
      "a copy does not have the checksums of its original");
  const auto has_table = [](const Shard& one) { return !one.table_digest.empty(); };
  if (stage == Stage::written && segment.is_coded() && index >= segment.data_shards() &&
      std::ranges::any_of(segment.shards, has_table)) {
    blocks = segment.spare_table_offset(segment.data_shards()) / kBlockBytes;
  }
  require(shard.extent.blocks >= blocks, "a shard's extent is too short for its bytes");
}

template <class Run, class Start, class End>
std::span<const Run> overlap(std::span<const Run> runs, uint64_t offset, uint64_t length, Start start, End end) {
  if (length == 0) return {};
  const auto first = std::partition_point(runs.begin(), runs.end(), [&](const Run& run) { return end(run) <= offset; });
  return {first, std::partition_point(first, runs.end(), [&](const Run& run) { return start(run) < offset + length; })};
}

}  // namespace

size_t Segment::shards_on(const std::set<DeviceId>& devices) const {
  return std::ranges::count_if(shards, [&](const Shard& shard) { return devices.contains(shard.extent.device); });
}

uint64_t Segment::shard_bytes(size_t shard) const {
  const uint64_t unit = stripe_unit_bytes;
  const uint64_t stripe = unit * data_shards();
  const uint64_t before = shard < data_shards() ? shard * unit : 0;
  const uint64_t last_stripe = bytes % stripe;
  return bytes / stripe * unit + std::min(unit, last_stripe - std::min(last_stripe, before));
}

uint64_t Segment::chunk_in_blob(size_t shard, uint64_t shard_offset) const {
  const uint64_t unit = stripe_unit_bytes;
  return (offset + (shard_offset / unit * data_shards() + shard) * unit + shard_offset % unit) / chunk_bytes;
}

uint64_t Segment::shard_blocks(size_t shard) const {
  const uint64_t chunks = shard_chunks(shard);
  if (chunks <= kMaxInlineChecksums) return table_offset(shard) / kBlockBytes;
  if (is_coded() && shard >= data_shards()) return spare_table_offset(data_shards()) / kBlockBytes;
  return table_offset(shard) / kBlockBytes + table_blocks(*this, shard);
}

uint64_t Segment::spare_table_offset(size_t shard) const {
  return table_offset(0) + (1 + shard) * table_blocks(*this, 0) * kBlockBytes;
}

bool Layout::covers(uint64_t offset, uint64_t length) const {
  if (length == 0) return true;
  return !pieces.empty() && pieces.front().object_offset <= offset && offset < pieces.back().object_end() &&
         length <= pieces.back().object_end() - offset;
}

std::vector<BlobVersion> Layout::blobs() const {
  std::vector<BlobVersion> all;
  all.reserve(pieces.size());
  for (const Piece& piece : pieces) all.push_back(piece.blob);
  std::sort(all.begin(), all.end());
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return all;
}

Layout layout_of(const BlobVersion& blob, const Segment& segment) {
  return {segment.bytes, {Piece{0, segment.bytes, blob, segment.offset, {segment}}}};
}

std::string pack_checksums(std::span<const uint32_t> checksums) {
  std::string packed(checksums.size_bytes(), '\0');
  for (size_t i = 0; i < checksums.size(); ++i) {
    boost::endian::store_little_u32(reinterpret_cast<unsigned char*>(&packed[i * sizeof(uint32_t)]), checksums[i]);
  }
  return packed;
}

std::vector<uint32_t> unpack_checksums(std::string_view packed) {
  require(packed.size() % sizeof(uint32_t) == 0, "checksums are not 4 bytes each");
  std::vector<uint32_t> checksums(packed.size() / sizeof(uint32_t));
  for (size_t i = 0; i < checksums.size(); ++i) {
    checksums[i] =
        boost::endian::load_little_u32(reinterpret_cast<const unsigned char*>(&packed[i * sizeof(uint32_t)]));
  }
  return checksums;
}

void validate(std::span<const Segment> segments, Stage stage) {
  const Segment* previous = nullptr;
  for (const Segment& segment : segments) {
    require(segment.bytes > 0 && segment.bytes <= kMaxBlobBytes && segment.offset <= kMaxBlobBytes - segment.bytes,
            "a segment is empty, or ends past the largest blob");
    require(previous == nullptr || previous->end() == segment.offset, "segments are not consecutive");
    require(std::has_single_bit(segment.chunk_bytes) && segment.chunk_bytes >= kBlockBytes &&
                segment.chunk_bytes <= kStripeUnitBytes,
            "a chunk is not a power of two from 4 KiB to 1 MiB");
    require(segment.stripe_unit_bytes >= kStripeUnitBytes && segment.stripe_unit_bytes % segment.chunk_bytes == 0,
            "a stripe unit is under 1 MiB, or not whole chunks");
    require(segment.shards.size() > segment.parity && segment.shards.size() <= kMaxSegmentShards,
            "a segment does not have from 1 to 64 shards");
    require(segment.parity <= kMaxParityShards, "a segment has more than 4 parity shards");
    require(segment.is_encrypted == segments.front().is_encrypted, "only some of a blob is encrypted");
    require(!segment.is_encrypted || (segment.chunk_bytes == kChunkBytes && segment.offset % kChunkBytes == 0),
            "an encrypted segment does not start on a chunk of 64 KiB");
    for (size_t index = 0; index < segment.shards.size(); ++index) validate_shard(segment, index, stage);
    previous = &segment;
  }
}

void validate(const Layout& layout) {
  require(layout.size <= kMaxObjectBytes, "the object is larger than 5 TiB");
  const Piece* previous = nullptr;
  for (const Piece& piece : layout.pieces) {
    require(piece.length > 0 && piece.length <= layout.size && piece.object_offset <= layout.size - piece.length,
            "a piece is empty, or ends past the object");
    require(previous == nullptr || previous->object_end() == piece.object_offset, "pieces are not consecutive");
    validate(piece.segments, Stage::written);
    require(!piece.segments.empty() && piece.segments.front().offset <= piece.blob_offset &&
                piece.blob_offset <= kMaxBlobBytes && piece.blob_offset + piece.length <= piece.segments.back().end(),
            "a piece lies outside its segments");
    previous = &piece;
  }
}

void validate_key(std::span<const Segment> segments, std::string_view key) {
  require(key.size() == (!segments.empty() && segments.front().is_encrypted ? kKeyBytes : 0),
          "an encrypted blob, and no other, has a key of 32 bytes");
}

Layout slice(const Layout& layout, uint64_t offset, uint64_t length) {
  assert(layout.covers(offset, length));
  Layout sliced{layout.size, {}};
  for (const Piece& piece : touching(layout.pieces, offset, length)) {
    const uint64_t start = std::max(offset, piece.object_offset);
    const uint64_t bytes = std::min(offset + length, piece.object_end()) - start;
    const uint64_t blob_offset = piece.blob_offset + (start - piece.object_offset);
    const auto segments = touching(piece.segments, blob_offset, bytes);
    sliced.pieces.push_back({start, bytes, piece.blob, blob_offset, {segments.begin(), segments.end()}, piece.key});
  }
  return sliced;
}

std::span<const Piece> touching(std::span<const Piece> pieces, uint64_t offset, uint64_t length) {
  return overlap(
      pieces, offset, length, [](const Piece& piece) { return piece.object_offset; },
      [](const Piece& piece) { return piece.object_end(); });
}

std::span<const Segment> touching(std::span<const Segment> segments, uint64_t offset, uint64_t length) {
  return overlap(
      segments, offset, length, [](const Segment& segment) { return segment.offset; },
      [](const Segment& segment) { return segment.end(); });
}

}  // namespace crowfly::layout
