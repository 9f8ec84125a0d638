#include "layout/redundancy.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <stdexcept>

#include "platform/text.h"

namespace crowfly::layout {
namespace {

// Wider stripes save little more space, and each lost unit costs that many reads.
constexpr uint32_t kMaxChosenDataShards = 8;
constexpr uint32_t kMaxAskedDataShards = 32;
constexpr size_t kJbofsToSurviveTwo = 7;

uint32_t number_in(std::string_view text, uint32_t least, uint32_t most, const char* what) {
  if (const auto value = platform::parse_number(text); value && *value >= least && *value <= most) return *value;
  throw std::invalid_argument(fmt::format("{} must be from {} to {}", what, least, most));
}

}  // namespace

Scheme Scheme::raised_to(const Scheme& other) const {
  if (survives_as_much_as(other)) return *this;
  return {other.data, std::max(parity, other.parity), std::max(jbofs, other.jbofs)};
}

std::string Scheme::name() const {
  if (parity == 0) return "none";
  return data == 1 ? fmt::format("copies:{}", parity + 1) : fmt::format("ec:{}+{}", data, parity);
}

Redundancy Redundancy::parse(std::string_view text) {
  if (text == "auto") return {};
  if (text == "none") return {Kind::fixed};
  const std::string_view numbers = text.substr(text.find(':') + 1);
  if (text.starts_with("survive:")) {
    return {Kind::survive, Scheme{.jbofs = number_in(numbers, 0, kMaxParityShards, "the number of JBOFs")}};
  }
  if (text.starts_with("copies:")) {
    const uint32_t copies = number_in(numbers, 1, kMaxParityShards + 1, "the number of copies");
    return {Kind::fixed, copies == 1 ? Scheme{} : Scheme{1, copies - 1}};
  }
  if (const size_t plus = numbers.find('+'); text.starts_with("ec:") && plus != numbers.npos) {
    const uint32_t data = number_in(numbers.substr(0, plus), 1, kMaxAskedDataShards, "the number of data shards");
    return {Kind::fixed,
            Scheme{data, number_in(numbers.substr(plus + 1), 1, kMaxParityShards, "the number of parity shards")}};
  }
  throw std::invalid_argument("give auto, none, copies:N, ec:K+M or survive:N");
}

std::string Redundancy::text() const {
  if (kind == Kind::fixed) return asked.name();
  return kind == Kind::automatic ? "auto" : fmt::format("survive:{}", asked.jbofs);
}

Pool::Pool(std::vector<Member> members) {
  std::map<std::string, std::vector<Member>> by_jbof;
  for (Member& member : members) by_jbof[member.jbof].push_back(std::move(member));
  std::multimap<double, std::pair<size_t, Member>> by_angle;
  for (auto& [name, devices] : by_jbof) {
    for (size_t index = 0; index < devices.size(); ++index) {
      by_angle.emplace((index + 0.5) / devices.size(), std::pair(jbofs_, std::move(devices[index])));
    }
    ++jbofs_;
  }
  for (auto& [angle, placed] : by_angle) {
    jbof_at_.push_back(placed.first);
    ring_.push_back(std::move(placed.second));
  }
}

size_t Pool::widest(const Scheme& scheme, const std::set<DeviceId>& avoided) const {
  std::vector<size_t> taken(jbofs_);
  size_t shards = 0;
  for (size_t place = 0; place < ring_.size() && shards < kMaxSegmentShards; ++place) {
    if (!avoided.contains(ring_[place].id) && ++taken[jbof_at_[place]] <= scheme.most_per_jbof()) ++shards;
  }
  return std::min<size_t>(scheme.data, shards - std::min<size_t>(shards, scheme.parity));
}

std::set<DeviceId> Pool::avoiding(const Scheme& scheme, std::set<DeviceId> avoided,
                                  const std::set<DeviceId>& shunned) const {
  if (shunned.empty()) return avoided;
  std::set<DeviceId> both = avoided;
  both.insert(shunned.begin(), shunned.end());
  return widest(scheme, both) > 0 ? both : avoided;
}

std::vector<DeviceId> Pool::places_for(const Segment& segment, size_t shard, const Scheme& scheme) const {
  std::set<DeviceId> others;
  for (size_t index = 0; index < segment.shards.size(); ++index) {
    if (index != shard) others.insert(segment.shards[index].extent.device);
  }
  std::vector<size_t> held(jbofs_);
  for (size_t place = 0; place < ring_.size(); ++place) held[jbof_at_[place]] += others.count(ring_[place].id);
  std::vector<DeviceId> places;
  for (size_t place = 0; place < ring_.size(); ++place) {
    if (!others.contains(ring_[place].id) && held[jbof_at_[place]] < scheme.most_per_jbof())
      places.push_back(ring_[place].id);
  }
  return places;
}

bool Pool::protects(const Segment& segment, const Scheme& scheme) const {
  std::set<DeviceId> devices;
  std::vector<size_t> held(jbofs_);
  for (const Shard& shard : segment.shards) {
    const auto member = std::ranges::find(ring_, shard.extent.device, &Member::id);
    if (member == ring_.end() || (!devices.insert(member->id).second && scheme.parity > 0)) return false;
    ++held[jbof_at_[member - ring_.begin()]];
  }
  std::ranges::sort(held, std::greater());
  held.resize(scheme.jbofs);
  return segment.parity >= std::max<size_t>(scheme.parity, std::accumulate(held.begin(), held.end(), size_t{0}));
}

bool Pool::takes_writes_with_a_jbof_down(const Scheme& scheme) const {
  std::vector<std::set<DeviceId>> of_jbof(jbofs_);
  for (size_t place = 0; place < ring_.size(); ++place) of_jbof[jbof_at_[place]].insert(ring_[place].id);
  return std::ranges::all_of(of_jbof, [&](const std::set<DeviceId>& down) { return widest(scheme, down) > 0; });
}

// Two drives as well, where that costs no write while a drive is down, nor while a JBOF is.
Scheme Pool::surviving(uint32_t jbofs) const {
  const Scheme two{kMaxChosenDataShards, std::max(jbofs, 2U), jbofs};
  Scheme one{kMaxChosenDataShards, std::max(jbofs, 1U), jbofs};
  const bool can_afford_two = ring_.size() >= 4 && widest(two) > 0 &&
                              (takes_writes_with_a_jbof_down(two) || !takes_writes_with_a_jbof_down(one));
  Scheme chosen = can_afford_two ? two : one;
  chosen.data = widest(chosen);
  return chosen;
}

Scheme Pool::scheme_for(const Redundancy& redundancy) const {
  Scheme scheme = redundancy.asked;
  if (redundancy.kind == Redundancy::Kind::fixed) {
    if (scheme.parity == 0) return scheme;
    if (scheme.data + scheme.parity > ring_.size()) {
      throw std::invalid_argument(fmt::format("{} needs {} devices, and the pool has {}", redundancy.text(),
                                              scheme.data + scheme.parity, ring_.size()));
    }
    for (scheme.jbofs = scheme.parity; widest(scheme) < scheme.data;) --scheme.jbofs;
    return scheme;
  }
  if (redundancy.kind == Redundancy::Kind::automatic) scheme.jbofs = jbofs_ >= kJbofsToSurviveTwo ? 2 : jbofs_ > 1;
  if (scheme.jbofs == 0 && ring_.size() < 2) return {};
  if (scheme.jbofs >= jbofs_) {
    throw std::invalid_argument(fmt::format(
        "{} needs {} JBOFs, and the pool has {}; devices at one host are one JBOF, unless URLs end in ?jbof=NAME",
        redundancy.text(), scheme.jbofs + 1, jbofs_));
  }
  return surviving(scheme.jbofs);
}

uint64_t Pool::usable_bytes(const Scheme& scheme) const {
  uint64_t all_blocks = 0;
  for (const Member& member : ring_) all_blocks += member.blocks;
  if (scheme.parity == 0) return all_blocks * kBlockBytes;
  // Stripes a block high: a device takes a block of each at most, and a JBOF its share.
  const auto holds = [&](uint64_t stripes) {
    std::vector<uint64_t> room(jbofs_);
    for (size_t place = 0; place < ring_.size(); ++place)
      room[jbof_at_[place]] += std::min(ring_[place].blocks, stripes);
    uint64_t blocks = 0;
    for (const uint64_t of_jbof : room) blocks += std::min(of_jbof, stripes * scheme.most_per_jbof());
    return blocks >= stripes * (scheme.data + scheme.parity);
  };
  uint64_t fit = 0;
  for (uint64_t too_many = all_blocks; too_many - fit > 1;) {
    const uint64_t stripes = std::midpoint(fit, too_many);
    (holds(stripes) ? fit : too_many) = stripes;
  }
  return fit * scheme.data * kBlockBytes;
}

}  // namespace crowfly::layout
