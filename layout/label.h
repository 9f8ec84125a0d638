#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "layout/layout.h"

namespace crowfly::layout {

// Blocks kept at each end of a device. The labels are its very first and very last block.
inline constexpr uint64_t kLabelAreaBlocks = 256;

struct Label {
  ClusterId cluster;
  DeviceId device{};
  uint64_t epoch = 0;
  uint64_t blocks = 0;  // The device's size when it was labelled, both label areas included.

  bool operator==(const Label&) const = default;
};

using LabelBlock = std::array<std::byte, kBlockBytes>;

LabelBlock encode_label(const Label& label);

// Nothing if the block is no label, or a damaged one. Throws UnsupportedError for a later format.
std::optional<Label> decode_label(const LabelBlock& block);

// By the fields that never change, so that it holds for a label that is being rewritten too.
bool is_label_of(const LabelBlock& block, const ClusterId& cluster, DeviceId device);

}  // namespace crowfly::layout
