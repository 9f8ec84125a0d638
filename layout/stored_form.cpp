#include "layout/stored_form.h"

#include "layout/binary.h"

namespace crowfly::layout {
namespace {

constexpr uint64_t kVersion = 1;
constexpr uint64_t kNoCipher = 0;
constexpr uint64_t kAesGcm = 1;
constexpr uint64_t kNoRedundancy = 0;
constexpr uint64_t kParity = 1;
constexpr uint64_t kInlineChecksums = 0;
constexpr uint64_t kTableDigest = 1;
// Only what fits the field. Any tighter limit belongs in validate(), or a commit could store what cannot be read.
constexpr uint64_t kMaxFieldBlocks = UINT32_MAX / kBlockBytes;

void expect(uint64_t stored, uint64_t known, const char* what) {
  if (stored != known) throw UnsupportedError(std::string("a blob's ") + what + " needs a later release of Crowfly");
}

}  // namespace

std::string encode_placement(std::span<const Segment> segments) {
  BinaryWriter out;
  out.number(kVersion);
  out.number(!segments.empty() && segments.front().is_encrypted ? kAesGcm : kNoCipher);
  out.number(segments.size());
  for (const Segment& segment : segments) {
    out.number(segment.bytes);
    out.number(segment.stripe_unit_bytes / kBlockBytes);
    out.number(segment.chunk_bytes / kBlockBytes);
    out.number(segment.parity > 0 ? kParity : kNoRedundancy);
    if (segment.parity > 0) out.number(segment.parity);
    out.number(segment.shards.size());
    for (const Shard& shard : segment.shards) {
      out.number(number(shard.extent.device));
      out.number(shard.extent.first_block);
      out.number(shard.extent.blocks);
      out.number(shard.table_digest.empty() ? kInlineChecksums : kTableDigest);
      out.string(shard.table_digest.empty() ? pack_checksums(shard.checksums) : shard.table_digest);
      if (segment.is_encrypted) out.string(shard.tags);
    }
  }
  return out.take();
}

std::vector<Segment> decode_placement(std::string_view stored) {
  BinaryReader in(stored);
  expect(in.number(), kVersion, "format");
  const uint64_t cipher = in.number();
  if (cipher != kNoCipher) expect(cipher, kAesGcm, "cipher");
  std::vector<Segment> segments(in.number(stored.size()));
  uint64_t offset = 0;
  for (Segment& segment : segments) {
    segment.offset = offset;
    segment.is_encrypted = cipher == kAesGcm;
    segment.bytes = in.number(kMaxBlobBytes);
    segment.stripe_unit_bytes = in.number(kMaxFieldBlocks) * kBlockBytes;
    segment.chunk_bytes = in.number(kMaxFieldBlocks) * kBlockBytes;
    if (const uint64_t redundancy = in.number(); redundancy != kNoRedundancy) {
      expect(redundancy, kParity, "redundancy");
      segment.parity = in.number(kMaxSegmentShards);
      if (segment.parity == 0) throw FormatError("a stored segment has redundancy, but no parity");
    }
    segment.shards.resize(in.number(kMaxSegmentShards));
    for (Shard& shard : segment.shards) {
      shard.extent = {static_cast<DeviceId>(in.number(UINT32_MAX)), in.number(), in.number()};
      if (in.number(kTableDigest) == kTableDigest) {
        shard.table_digest = in.string();
      } else {
        shard.checksums = unpack_checksums(in.string());
      }
      if (segment.is_encrypted) shard.tags = in.string();
    }
    offset = segment.end();
  }
  if (!in.at_end()) throw FormatError("a stored placement has bytes past its end");
  validate(segments, Stage::written);
  if (cipher != kNoCipher && segments.empty()) throw FormatError("a placement with no bytes has a cipher");
  return segments;
}

}  // namespace crowfly::layout
