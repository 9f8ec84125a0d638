#include <spdlog/spdlog.h>

#include "gateway/space/arenas.h"

namespace crowfly::gateway {
namespace {

constexpr int kBatchesAtOnce = 32;

Task<> deallocate_a_batch(SpaceCatalog& catalog, Arenas& arenas, layout::DeviceId device) {
  const std::shared_ptr<Arena> arena = arenas.open_arena_on(device);
  if (!arena) co_return;
  if (!arena->channel->can_deallocate()) co_return co_await catalog.forget_reclaimed(device);
  std::vector<layout::Extent> extents = co_await catalog.reserve_reclaimed(arena->id, device, arena->most_blocks);
  try {
    for (const layout::Extent& extent : extents) {
      Future<> done;
      arena->channel->deallocate(extent, done.when_done());
      co_await done;
    }
  } catch (const engine::Error& error) {
    if (arena->channel->broken()) arena->in_doubt = true;
    spdlog::debug("cannot deallocate: {}", error.what());
  }
  co_await arenas.give_back(arena, std::move(extents));
}

}  // namespace

Task<> deallocate_reclaimed(SpaceCatalog& catalog, Arenas& arenas) {
  for (int batch = 0; batch < kBatchesAtOnce; ++batch) {
    const std::vector<layout::DeviceId> devices = co_await catalog.devices_to_deallocate();
    if (devices.empty()) co_return;
    for (const layout::DeviceId device : devices) co_await deallocate_a_batch(catalog, arenas, device);
  }
}

}  // namespace crowfly::gateway
