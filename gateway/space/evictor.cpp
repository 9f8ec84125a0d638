#include "gateway/space/evictor.h"

#include <algorithm>

namespace crowfly::gateway {
namespace {

constexpr int kEvictionsPerRun = 50;

// The free and retired bytes that caches leave in the pool. 0 if that many are free.
uint64_t spare_bytes_due(const ClusterRecord& cluster, PoolId pool, const std::set<layout::DeviceId>& down,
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
  const uint64_t due = std::max(headroom + std::max(margin, wanted.usable_bytes), wanted.spare_bytes);
  return free < due ? due : 0;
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
    const uint64_t due = spare_bytes_due(cluster, pool, down, wanted[pool]);
    has_more = due > 0 && entry.second.object_bytes > 0;
    for (int batch = 0; batch < kEvictionsPerRun && has_more; ++batch) {
      auto given = catalog.caches.give_way(pool, due, down);
      has_more = co_await given;
    }
  }
}

}  // namespace crowfly::gateway
