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

std::string no_quorum(const std::string& failure) {
  return "too few devices answer to rule out that another copy of the catalog is in use on the rest" +
         (failure.empty() ? "" : " (" + failure + ")") +
         ". Bring more of them back, or start with --sole-catalog if there is no such copy";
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

bool Anchor::may_take_over(const Devices& some, const Devices& behind, bool may_have_rival) const {
  const Devices latest = latest_log_devices();
  if (!latest.empty() && std::ranges::includes(some, latest) && meet_all(some, full)) return true;
  const size_t all = log_devices().size();
  const size_t reached = strength_of(some).devices;
  if (!may_have_rival) return meet_all(some, least) || (are_enough(some, full) && 2 * reached > all);
  Devices current;
  std::ranges::set_difference(some, behind, std::inserter(current, current.end()));
  // A rival goes on reading from the rest, unless it has lost more than the redundancy covers.
  return meet_all(some, least) && (reached == all || are_enough(current, full) || !are_enough(some, least));
}

bool Anchor::may_go_on(const Devices& some) const {
  if (are_enough(some, full) || meet_all(some, least)) return true;
  const Devices latest = latest_log_devices();
  return latest.empty() || std::ranges::find_first_of(some, latest) != some.end();
}

bool Anchor::would_show_takeover(const Devices& some, const Devices& behind) const {
  Devices accounted_for = some;
  accounted_for.insert(behind.begin(), behind.end());
  return !some.empty() && may_go_on(some) && (are_enough(some, least) || meet_all(accounted_for, full));
}

std::set<layout::DeviceId> Anchor::log_devices() const {
  std::set<layout::DeviceId> all;
  for (const Device& device : devices) {
    if (device.takes_logs) all.insert(device.id);
  }
  return all;
}

std::set<layout::DeviceId> Anchor::latest_log_devices() const {
  const auto order = [](const JournalLog& log) { return log.closed_at == 0 ? UINT64_MAX : log.closed_at; };
  if (logs.empty()) return {};
  const uint64_t last = order(*std::ranges::max_element(logs, {}, order));
  const std::set<layout::DeviceId> takers = log_devices();
  std::set<layout::DeviceId> latest;
  for (const JournalLog& log : logs) {
    if (order(log) == last && takers.contains(log.device)) latest.insert(log.device);
  }
  return latest;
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
