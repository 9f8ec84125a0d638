#include "gateway/catalog/journal_records.h"

#include <algorithm>
#include <map>

namespace crowfly::gateway {

std::vector<layout::Extent> JournalLog::extents_of(uint64_t first_block, uint64_t count) const {
  std::vector<layout::Extent> parts;
  for (const layout::Extent& extent : extents) {
    const uint64_t skipped = std::min(first_block, extent.blocks);
    const uint64_t taken = std::min(count, extent.blocks - skipped);
    if (taken > 0) parts.push_back({device, extent.first_block + skipped, taken});
    first_block -= skipped;
    count -= taken;
  }
  return parts;
}

bool Ancestry::is_foreign(const Age& anchor) const {
  return std::ranges::any_of(gaps,
                             [&](const Gap& gap) { return anchor > gap.after && anchor.first < gap.before_term; });
}

Strength Anchor::strength_of(const std::set<layout::DeviceId>& some) const {
  uint32_t count = 0;
  std::set<std::string_view> jbofs;
  for (const Device& device : devices) {
    if (!device.takes_logs || !some.contains(device.id)) continue;
    ++count;
    jbofs.insert(device.jbof);
  }
  return {count, static_cast<uint32_t>(jbofs.size())};
}

bool Anchor::are_enough(const std::set<layout::DeviceId>& some, const Strength& wanted) const {
  const Strength strength = strength_of(some);
  return strength.devices >= wanted.devices && strength.jbofs >= wanted.jbofs;
}

bool Anchor::meet_all(const std::set<layout::DeviceId>& some, const Strength& strength) const {
  std::set<layout::DeviceId> others;
  for (const Device& device : devices) {
    if (!some.contains(device.id)) others.insert(device.id);
  }
  return !are_enough(others, strength);
}

std::vector<Anchor::ClosedSet> Anchor::closed_sets() const {
  std::map<uint64_t, size_t> place_of;
  std::vector<ClosedSet> sets;
  for (const JournalLog& log : logs) {
    if (log.closed_at == 0) continue;
    const auto [place, is_new] = place_of.try_emplace(log.closed_at, sets.size());
    ClosedSet& set = is_new ? sets.emplace_back() : sets[place->second];
    set.devices.insert(log.device);
    set.blocks = std::max(set.blocks, log.blocks());
  }
  return sets;
}

}  // namespace crowfly::gateway
