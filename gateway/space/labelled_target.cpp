#include "gateway/space/labelled_target.h"

#include <algorithm>

#include "sdk/engine/dial.h"

namespace crowfly::gateway {
namespace {

using layout::kBlockBytes;

constexpr uint64_t kLeastDeviceBlocks = (4 << 20) / kBlockBytes;

}  // namespace

LabelledTarget::LabelledTarget(const fabric::Address& address, const fabric::ConnectOptions& options)
    : url_(address.url()), queue_(fabric::connect(address, options)) {
  if (blocks() < kLeastDeviceBlocks) throw std::runtime_error(url_ + " is too small: a device needs at least 4 MiB");
}

std::optional<layout::Label> LabelledTarget::label() try {
  const auto first = engine::read_label(*queue_, 0);
  return first ? first : engine::read_label(*queue_, blocks() - 1);
} catch (const layout::UnsupportedError& error) {
  throw std::runtime_error(url_ + ": " + error.what());
}

// Partition tables, file systems and RAID members all leave marks near one end or the other.
bool LabelledTarget::is_blank() {
  std::vector<std::byte> area(layout::kLabelAreaBlocks * kBlockBytes);
  for (const uint64_t first : {uint64_t{0}, blocks() - layout::kLabelAreaBlocks}) {
    fabric::run(*queue_, {fabric::Opcode::read, first * kBlockBytes, area});
    if (std::any_of(area.begin(), area.end(), [](std::byte byte) { return byte != std::byte{0}; })) return false;
  }
  return true;
}

// One at a time, so that a power cut leaves at least one whole.
void LabelledTarget::write_labels(const layout::Label& label) {
  layout::LabelBlock block = layout::encode_label(label);
  for (const uint64_t at : {uint64_t{0}, label.blocks - 1}) {
    fabric::run(*queue_, {fabric::Opcode::write, at * kBlockBytes, block});
    fabric::run(*queue_, {fabric::Opcode::flush});
  }
}

}  // namespace crowfly::gateway
