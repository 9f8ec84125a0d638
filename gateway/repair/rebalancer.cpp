#include "gateway/repair/rebalancer.h"

#include <algorithm>

namespace crowfly::gateway {
namespace {

using layout::DeviceId;

constexpr double kTolerance = 0.05;

}  // namespace

Rebalancer::Rebalancer(DeviceId device, const ClusterStatus& usage) : device_(device), excess_bytes_{{device, 0}} {
  double live = 0;
  double capacity = 0;
  for (const DeviceStatus& one : usage.devices) {
    live += static_cast<double>(one.live_bytes);
    capacity += one.draining ? 0 : static_cast<double>(one.all_bytes());
  }
  for (const DeviceStatus& one : usage.devices) {
    const double share = static_cast<double>(one.all_bytes()) * live / capacity;
    excess_bytes_[DeviceId{one.id}] = static_cast<int64_t>(static_cast<double>(one.live_bytes) - share);
    if (one.id == number(device)) tolerance_bytes_ = static_cast<int64_t>(share * kTolerance);
  }
}

std::optional<std::set<DeviceId>> Rebalancer::move(const layout::Segment& segment, const layout::Scheme& scheme,
                                                   const layout::Pool& pool, const std::set<DeviceId>& down) {
  std::vector<DeviceId> holders;
  holders.reserve(segment.shards.size());
  for (const layout::Shard& shard : segment.shards) holders.push_back(shard.extent.device);
  if (is_done() || std::ranges::count(holders, device_) > 0) return std::nullopt;
  if (std::ranges::count(pool.ring(), device_, &layout::Pool::Member::id) == 0) return std::nullopt;

  std::set<DeviceId> shunned = down;
  for (const layout::Pool::Member& member : pool.ring()) {
    if (member.id != device_ && std::ranges::count(holders, member.id) == 0) shunned.insert(member.id);
  }
  const size_t units = layout::divide_up(segment.bytes, segment.stripe_unit_bytes);
  const size_t width = std::min(units, pool.widest(scheme, shunned));
  if (width < segment.data_shards()) return std::nullopt;
  const auto mean_shard = [&](size_t shards) {
    return static_cast<int64_t>(layout::round_up(segment.bytes / shards, layout::kBlockBytes));
  };
  const int64_t before = mean_shard(segment.data_shards());
  const int64_t after = mean_shard(width);
  if (excess_bytes_[device_] + after / 2 > 0) return std::nullopt;

  // A segment that cannot grow wider leaves the fullest device that its spread over the JBOFs can spare.
  if (width == segment.data_shards()) {
    std::ranges::sort(holders, std::greater(), [this](DeviceId holder) { return excess_bytes_[holder]; });
    const auto left = std::ranges::find_if(holders, [&](DeviceId holder) {
      std::set<DeviceId> without = shunned;
      without.insert(holder);
      return excess_bytes_[holder] > 0 && pool.widest(scheme, without) >= width;
    });
    if (left == holders.end()) return std::nullopt;
    shunned.insert(*left);
  }
  for (const DeviceId holder : holders) excess_bytes_[holder] -= shunned.contains(holder) ? before : before - after;
  excess_bytes_[device_] += after;
  return shunned;
}

}  // namespace crowfly::gateway
