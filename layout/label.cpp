#include "layout/label.h"

#include <bit>
#include <boost/endian/buffers.hpp>

#include "layout/crc.h"

namespace crowfly::layout {
namespace {

constexpr std::array<char, 8> kMagic{'C', 'R', 'O', 'W', 'F', 'L', 'Y', '\0'};
constexpr uint32_t kLabelVersion = 1;

// All in the first 512 bytes, which every device writes atomically.
struct StoredLabel {
  std::array<char, 8> magic;
  boost::endian::little_uint32_buf_t crc;  // Of all that follows it in the block.
  boost::endian::little_uint32_buf_t version;
  std::array<char, ClusterId::kBytes> cluster;
  boost::endian::little_uint64_buf_t epoch;
  boost::endian::little_uint64_buf_t blocks;
  boost::endian::little_uint32_buf_t device;
  std::array<char, 4044> zeroes;
};
static_assert(sizeof(StoredLabel) == kBlockBytes);

uint32_t label_crc(const StoredLabel& stored) {
  return crc32c(std::as_bytes(std::span(&stored, 1)).subspan(offsetof(StoredLabel, version)));
}

}  // namespace

LabelBlock encode_label(const Label& label) {
  StoredLabel stored{};
  stored.magic = kMagic;
  stored.version = kLabelVersion;
  stored.cluster = label.cluster.bytes;
  stored.epoch = label.epoch;
  stored.blocks = label.blocks;
  stored.device = number(label.device);
  stored.crc = label_crc(stored);
  return std::bit_cast<LabelBlock>(stored);
}

bool is_label_of(const LabelBlock& block, const ClusterId& cluster, DeviceId device) {
  const auto stored = std::bit_cast<StoredLabel>(block);
  return stored.magic == kMagic && stored.cluster == cluster.bytes && stored.device.value() == number(device);
}

std::optional<Label> decode_label(const LabelBlock& block) {
  const auto stored = std::bit_cast<StoredLabel>(block);
  if (stored.magic != kMagic || stored.crc.value() != label_crc(stored)) return std::nullopt;
  if (stored.version.value() != kLabelVersion)
    throw UnsupportedError("the device's label needs a later release of Crowfly");
  return Label{
      {stored.cluster}, static_cast<DeviceId>(stored.device.value()), stored.epoch.value(), stored.blocks.value()};
}

}  // namespace crowfly::layout
