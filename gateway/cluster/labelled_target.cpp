#include "gateway/cluster/labelled_target.h"

#include <spdlog/spdlog.h>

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
    read(first, area);
    if (std::any_of(area.begin(), area.end(), [](std::byte byte) { return byte != std::byte{0}; })) return false;
  }
  return true;
}

// One at a time, so that a power cut leaves at least one whole.
void LabelledTarget::write_labels(const layout::Label& label) {
  layout::LabelBlock block = layout::encode_label(label);
  write_durably(0, block);
  write_durably(label.blocks - 1, block);
}

void LabelledTarget::read(uint64_t first_block, std::span<std::byte> blocks) {
  fabric::run(*queue_, {fabric::Opcode::read, first_block * kBlockBytes, blocks});
}

void LabelledTarget::write_durably(uint64_t first_block, std::span<std::byte> blocks) {
  fabric::run(*queue_, {fabric::Opcode::write, first_block * kBlockBytes, blocks});
  fabric::run(*queue_, {fabric::Opcode::flush});
}

bool visit_labelled(const layout::ClusterId& cluster, const protocol::Device& device,
                    const fabric::ConnectOptions& options,
                    const std::function<void(LabelledTarget&, layout::Label)>& visit) {
  for (const std::string& path : device.paths) {
    try {
      LabelledTarget target(fabric::Address::parse(path), options);
      const auto label = target.label();
      if (!label || label->cluster != cluster || label->device != device.id) continue;
      visit(target, *label);
      return true;
    } catch (const std::runtime_error& error) {
      spdlog::debug("cannot visit the labels of device {}: {}", number(device.id), error.what());
    }
  }
  return false;
}

}  // namespace crowfly::gateway
