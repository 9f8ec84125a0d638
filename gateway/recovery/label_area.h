#pragma once

// What each device keeps beside its labels: a fence, and slots for anchors (docs/reference/formats.md).

#include <array>
#include <optional>

#include "gateway/catalog/journal_records.h"
#include "gateway/recovery/master_key.h"
#include "layout/label.h"

namespace crowfly::gateway {

inline constexpr uint64_t kFenceBlock = layout::kLabelAreaBlocks - 1;

// The latest term that has taken the device over.
layout::LabelBlock encode_fence(const layout::ClusterId& cluster, layout::DeviceId device, uint64_t term);
uint64_t decode_fence(const layout::LabelBlock& block, const layout::ClusterId& cluster,
                      layout::DeviceId device);  // Or 0.

// An anchor, as much of it as can be read without the master key.
struct SealedAnchor {
  std::pair<uint64_t, uint64_t> age() const { return {term, version}; }
  Anchor open(const std::vector<MasterKey>& keys) const;  // Throws BrokenSeal.

  layout::ClusterId cluster;
  uint64_t term = 0;
  uint64_t version = 0;
  std::string sealed_keys;
  std::string body;
};

// The first blocks of a device's slots; and of the two that a version goes in. The ends have different numbers of
// slots, so that a late write of an old anchor seldom lands on the newest at both.
std::vector<uint64_t> anchor_slots(uint64_t device_blocks);
std::array<uint64_t, 2> anchor_slots(uint64_t device_blocks, uint64_t version);

std::string seal_anchor(const MasterKey& key, const Anchor& anchor);  // In whole blocks. Throws std::runtime_error.
Ancestry::Age age_of_anchor(const layout::ClusterId& cluster, std::string_view first_block);  // Zeroes if it is none.
uint64_t anchor_blocks(std::string_view first_block);  // 0 if no anchor starts there.
std::optional<SealedAnchor> decode_sealed_anchor(std::string_view blocks);

// Release 0.4.0's, which fills a label area from its first slot, and names only a snapshot. Throws BrokenSeal.
std::optional<Anchor> open_first_anchor_format(const std::vector<MasterKey>& keys, std::string_view area);

}  // namespace crowfly::gateway
