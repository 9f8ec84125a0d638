#include "gateway/cluster/labelled_target.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "sdk/engine/dial.h"

namespace crowfly::gateway {
namespace {

using layout::kBlockBytes;

constexpr uint64_t kLeastDeviceBlocks = (4 << 20) / kBlockBytes;
constexpr uint64_t kAnchorAreaBytes = (layout::kLabelAreaBlocks - 1) * kBlockBytes;

std::array<uint64_t, 2> anchor_blocks(const layout::Label& label) {
  return {1, label.blocks - layout::kLabelAreaBlocks};
}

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

void LabelledTarget::write_labels(const layout::Label& label) {
  layout::LabelBlock block = layout::encode_label(label);
  write_durably({0, label.blocks - 1}, block);
}

std::array<std::string, 2> LabelledTarget::read_anchors(const layout::Label& label) {
  std::array<std::string, 2> areas;
  for (size_t i = 0; i < areas.size(); ++i) {
    areas[i].resize(kAnchorAreaBytes);
    fabric::run(*queue_, {fabric::Opcode::read, anchor_blocks(label)[i] * kBlockBytes,
                          std::as_writable_bytes(std::span(areas[i]))});
  }
  return areas;
}

void LabelledTarget::write_anchors(const layout::Label& label, std::string anchor) {
  if (anchor.size() > kAnchorAreaBytes) throw std::runtime_error("the snapshot is in too many pieces to be recorded");
  anchor.resize(layout::round_up(anchor.size(), kBlockBytes));
  write_durably(anchor_blocks(label), std::as_writable_bytes(std::span(anchor)));
}

// One at a time, so that a power cut leaves at least one whole.
void LabelledTarget::write_durably(const std::array<uint64_t, 2>& first_blocks, std::span<std::byte> bytes) {
  for (const uint64_t at : first_blocks) {
    fabric::run(*queue_, {fabric::Opcode::write, at * kBlockBytes, bytes});
    fabric::run(*queue_, {fabric::Opcode::flush});
  }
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
