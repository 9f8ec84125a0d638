#include "gateway/recovery/label_area.h"

#include <boost/endian/conversion.hpp>

#include "gateway/catalog/journal/stored_forms.h"
#include "gateway/recovery/seal.h"
#include "layout/binary.h"
#include "layout/crc.h"
#include "layout/stored_form.h"
#include "platform/text.h"

namespace crowfly::gateway {
namespace {

using layout::kBlockBytes;

constexpr std::string_view kFenceMagic = "CROWTERM";
constexpr std::string_view kAnchorMagic = "CROWROOT";
constexpr size_t kFramingBytes = 16;  // The magic, and then the length and the CRC32C of what follows.
constexpr uint64_t kFrontSlots = 4;
constexpr uint64_t kFrontSlotBlocks = 63;
constexpr uint64_t kBackSlots = 5;
constexpr uint64_t kBackSlotBlocks = 51;

uint32_t word_at(std::string_view bytes, size_t offset) {
  return boost::endian::load_little_u32(reinterpret_cast<const unsigned char*>(&bytes[offset]));
}

std::string framed(std::string_view magic, const std::string& body) {
  const std::array<uint32_t, 2> words{static_cast<uint32_t>(body.size()), layout::crc32c(platform::bytes_of(body))};
  std::string blocks = std::string(magic) + layout::pack_checksums(words) + body;
  blocks.resize(layout::round_up(blocks.size(), kBlockBytes));
  return blocks;
}

std::optional<std::string_view> unframed(std::string_view magic, std::string_view blocks) {
  if (blocks.size() < kFramingBytes || !blocks.starts_with(magic)) return std::nullopt;
  const std::string_view body = blocks.substr(kFramingBytes, word_at(blocks, 8));
  if (body.size() != word_at(blocks, 8) || layout::crc32c(platform::bytes_of(body)) != word_at(blocks, 12))
    return std::nullopt;
  return body;
}

}  // namespace

layout::LabelBlock encode_fence(const layout::ClusterId& cluster, layout::DeviceId device, uint64_t term) {
  layout::BinaryWriter out;
  out.string(cluster.raw());
  out.number(number(device));
  out.number(term);
  layout::LabelBlock block{};
  std::ranges::copy(platform::bytes_of(framed(kFenceMagic, out.take())), block.begin());
  return block;
}

uint64_t decode_fence(const layout::LabelBlock& block, const layout::ClusterId& cluster, layout::DeviceId device) try {
  layout::BinaryReader in(unframed(kFenceMagic, platform::chars_of(block)).value_or(""));
  return !in.at_end() && in.string() == cluster.raw() && in.number() == number(device) ? in.number(INT64_MAX) : 0;
} catch (const layout::FormatError&) {
  return 0;
}

std::vector<uint64_t> anchor_slots(uint64_t device_blocks) {
  std::vector<uint64_t> slots;
  for (uint64_t version = 0; version < kBackSlots; ++version) {
    const auto [front, back] = anchor_slots(device_blocks, version);
    if (version < kFrontSlots) slots.push_back(front);
    slots.push_back(back);
  }
  return slots;
}

std::array<uint64_t, 2> anchor_slots(uint64_t device_blocks, uint64_t version) {
  return {1 + version % kFrontSlots * kFrontSlotBlocks,
          device_blocks - layout::kLabelAreaBlocks + version % kBackSlots * kBackSlotBlocks};
}

std::string seal_anchor(const MasterKey& key, const Anchor& anchor) {
  layout::BinaryWriter out;
  out.string(anchor.cluster.raw());
  out.number(anchor.term);
  out.number(anchor.version);
  out.string(anchor.sealed_keys);
  out.string(seal(key, encode_anchor(anchor)));
  std::string blocks = framed(kAnchorMagic, out.take());
  if (blocks.size() > kBackSlotBlocks * kBlockBytes) {
    throw std::runtime_error("the devices, the snapshot's pieces and the journal's logs are too many for an anchor");
  }
  return blocks;
}

uint64_t anchor_blocks(std::string_view first_block) {
  if (first_block.size() < kFramingBytes || !first_block.starts_with(kAnchorMagic)) return 0;
  const uint64_t blocks = layout::divide_up(kFramingBytes + word_at(first_block, 8), kBlockBytes);
  return blocks <= kBackSlotBlocks ? blocks : 0;
}

Ancestry::Age age_of_anchor(const layout::ClusterId& cluster, std::string_view first_block) try {
  if (anchor_blocks(first_block) == 0) return {};
  layout::BinaryReader in(first_block.substr(kFramingBytes));
  return in.string() == cluster.raw() ? Ancestry::Age{in.number(), in.number()} : Ancestry::Age();
} catch (const layout::FormatError&) {
  return {};
}

std::optional<SealedAnchor> decode_sealed_anchor(std::string_view blocks) try {
  layout::BinaryReader in(unframed(kAnchorMagic, blocks).value_or(""));
  return SealedAnchor{layout::ClusterId::from_raw(in.string()), in.number(INT64_MAX), in.number(INT64_MAX),
                      std::string(in.string()), std::string(in.string())};
} catch (const layout::FormatError&) {
  return std::nullopt;
}

Anchor SealedAnchor::open(const std::vector<MasterKey>& keys) const try {
  Anchor anchor = decode_anchor(unseal(key_of(body, keys), body));
  if (anchor.cluster != cluster || std::pair(anchor.term, anchor.version) != age())
    throw BrokenSeal("has been altered");
  return anchor;
} catch (const layout::FormatError& error) {
  throw BrokenSeal(std::string("cannot be read: ") + error.what());
}

std::optional<Anchor> open_first_anchor_format(const std::vector<MasterKey>& keys, std::string_view area) try {
  const std::string_view sealed = layout::BinaryReader(area).string();
  if (!sealed.starts_with(kSealMagic)) return std::nullopt;
  const std::string plain = unseal(key_of(sealed, keys), sealed);
  layout::BinaryReader in(plain);
  Anchor anchor{layout::ClusterId::from_raw(in.string())};
  anchor.snapshots.push_back({in.number(),
                              WallTime(std::chrono::milliseconds(in.number(INT64_MAX))),
                              {layout::BlobId::from_raw(in.string()), in.number()},
                              layout::decode_placement(in.string())});
  return anchor;
} catch (const layout::FormatError& error) {
  throw BrokenSeal(std::string("cannot be read: ") + error.what());
}

}  // namespace crowfly::gateway
