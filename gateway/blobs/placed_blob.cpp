#include "gateway/blobs/placed_blob.h"

#include <algorithm>

#include "layout/placement.h"

namespace crowfly::gateway {

PlacedBlob::PlacedBlob(Arenas& arenas, const engine::Share& share, const std::string& key)
    : arenas_(arenas), key_(key), writer_({}, share) {
  if (!key.empty()) writer_.set_key(key);
}

void PlacedBlob::add(Placement placement) {
  std::vector<std::shared_ptr<engine::Channel>> channels;
  channels.reserve(placement.segment.shards.size());
  for (const layout::Shard& shard : placement.segment.shards) {
    Arena& arena = *placement.arena_of(shard.extent);
    channels.push_back(arena.channel);
    writer_.report_progress(*arena.channel, arena.stall.progress());
  }
  shards_ += placement.segment.data_shards();
  writer_.add_segment(placement.segment, std::move(channels));
  placements_.push_back(std::move(placement));
}

std::vector<std::shared_ptr<Arena>> PlacedBlob::arenas() const {
  std::vector<std::shared_ptr<Arena>> used;
  for (const Placement& placement : placements_) {
    for (const layout::Shard& shard : placement.segment.shards) {
      const std::shared_ptr<Arena>& arena = placement.arena_of(shard.extent);
      if (std::ranges::find(used, arena) == used.end()) used.push_back(arena);
    }
  }
  return used;
}

bool PlacedBlob::survives(uint64_t bytes, const std::set<layout::DeviceId>& lost) const {
  return std::ranges::all_of(placements_, [&](const Placement& placement) {
    const layout::Segment& segment = placement.segment;
    return segment.offset >= bytes || segment.shards_on(lost) <= segment.parity;
  });
}

std::shared_ptr<const layout::Layout> PlacedBlob::salvage_layout() const {
  const std::set<layout::DeviceId> failed = writer_.failed_devices();
  std::vector<layout::Segment> segments = writer_.sealed_segments();
  for (layout::Segment& segment : segments) {
    for (layout::Shard& shard : segment.shards) {
      // No device has this number, so the engine turns to the other shards at once.
      if (failed.contains(shard.extent.device)) shard.extent.device = layout::DeviceId{0};
    }
  }
  const auto salvage = std::make_shared<layout::Layout>();
  salvage->size = segments.back().end();
  salvage->pieces.push_back({0, salvage->size, layout::BlobVersion{}, 0, std::move(segments), key_});
  return salvage;
}

// A segment is placed only for bytes that have come, so the last alone can be too long.
Task<> PlacedBlob::give_back_beyond(uint64_t size) {
  if (placements_.empty() || placements_.back().segment.end() <= size) co_return;
  Placement& last = placements_.back();
  const std::vector<layout::Extent> unused = layout::shorten(last.segment, size - last.segment.offset);
  for (const auto& arena : last.arenas) {
    std::vector<layout::Extent> extents = unused;
    std::erase_if(extents, [&arena](const layout::Extent& extent) { return extent.device != arena->device(); });
    co_await arenas_.give_back(arena, std::move(extents));
  }
}

Task<> PlacedBlob::give_back() {
  const auto in_doubt = writer_.devices_in_doubt();
  const std::vector<std::shared_ptr<Arena>> used = arenas();
  for (const auto& arena : used) {
    // Only a controller that broke can have left a write in doubt.
    if (arena->channel->broken() && std::ranges::count(in_doubt, arena->device()) > 0) arena->in_doubt = true;
  }
  const std::vector<Placement> placements = std::exchange(placements_, {});
  for (const auto& arena : used) {
    std::vector<layout::Extent> extents;
    for (const Placement& placement : placements) {
      for (const layout::Shard& shard : placement.segment.shards) {
        if (placement.arena_of(shard.extent) == arena) extents.push_back(shard.extent);
      }
    }
    co_await arenas_.give_back(arena, std::move(extents));
  }
}

}  // namespace crowfly::gateway
