#include "gateway/space/evictor.h"

#include <algorithm>

namespace crowfly::gateway {
namespace {

constexpr int kEvictionsPerRun = 50;

// What caches leave in the pool. Nothing if that much is free.
std::optional<SpareGoal> goal_for(const ClusterRecord& cluster, PoolId pool, const std::set<layout::DeviceId>& down,
                                  const Shortages::Wanted& wanted) {
  uint64_t free = 0;
  uint64_t headroom = 0;
  uint64_t margin = 0;
  for (const DeviceRecord& device : cluster.devices) {
    if (device.pool != pool || device.is_draining || down.contains(device.id)) continue;
    free += cluster.free_blocks.at(device.id) * layout::kBlockBytes;
    headroom += cluster.headroom_blocks(device) * layout::kBlockBytes;
    // Half as much again as they may not take, so that they can be written while evicted blocks wait.
    margin += blocks_kept_from_caches(device) * 3 / 2 * layout::kBlockBytes;
  }
  const SpareGoal goal{wanted.spare_bytes, headroom + std::max(margin, wanted.usable_bytes)};
  return free < std::max(goal.bytes, goal.bytes_with_arenas) ? std::optional(goal) : std::nullopt;
}

}  // namespace

Task<> maintain_caches(Catalog& catalog, Arenas& arenas) {
  co_await catalog.caches.record_uses();
  std::map<PoolId, Shortages::Wanted> wanted = arenas.shortages().take_wanted();
  const CachedByPool cached = co_await catalog.caches.survey();
  if (cached.empty()) co_return;
  const ClusterRecord cluster = co_await catalog.cluster.cluster();
  const std::set<layout::DeviceId> down = arenas.lost_devices();
  for (const auto& entry : cached) {
    const PoolId pool = entry.first;
    bool has_more = entry.second.has_oversized;
    for (int batch = 0; batch < kEvictionsPerRun && has_more; ++batch) has_more = co_await catalog.caches.trim();
    const std::optional<SpareGoal> goal = goal_for(cluster, pool, down, wanted[pool]);
    if (!goal) continue;
    has_more = entry.second.object_bytes > 0;
    for (int batch = 0; batch < kEvictionsPerRun && has_more; ++batch) {
      auto given = catalog.caches.give_way(pool, *goal, down);
      has_more = co_await given;
    }
  }
}

}  // namespace crowfly::gateway
