#include "layout/placement.h"

#include <algorithm>
#include <cassert>

namespace crowfly::layout {
namespace {

// Whole stripe units, and room for the tables. A wide segment with tags needs more, and fit() shortens it.
constexpr uint64_t kMaxShardBytes = kMaxShardBlocks * kBlockBytes - kStripeUnitBytes;

bool holds(const Segment& segment) {
  for (size_t i = 0; i < segment.shards.size(); ++i) {
    if (segment.shard_blocks(i) > std::min(segment.shards[i].extent.blocks, kMaxShardBlocks)) return false;
  }
  return true;
}

// Sets segment.bytes to the most, up to `limit`, that its extents hold.
void fill(Segment& segment, uint64_t limit) {
  segment.bytes = limit;
  if (holds(segment)) return;
  uint64_t fits = 0;
  uint64_t too_many = divide_up(limit, kChunkBytes);
  while (too_many - fits > 1) {
    const uint64_t chunks = (fits + too_many) / 2;
    segment.bytes = chunks * kChunkBytes;
    (holds(segment) ? fits : too_many) = chunks;
  }
  segment.bytes = fits * kChunkBytes;
}

}  // namespace

Placer::Placer(const Pool& pool, const Scheme& scheme, std::set<DeviceId> avoided, uint64_t bytes, uint64_t rotation,
               bool is_encrypted)
    : pool_(pool),
      scheme_(scheme),
      avoided_(std::move(avoided)),
      bytes_(bytes),
      rotation_(rotation),
      is_encrypted_(is_encrypted),
      ample_in_jbof_(pool.jbofs()) {
  assert(bytes > 0);
  const uint64_t data = std::min<uint64_t>(pool.widest(scheme, avoided_), divide_up(bytes, kStripeUnitBytes));
  if (data == 0) return;
  shards_wanted_ = data + scheme.parity;
  Segment ideal{.bytes = std::min(bytes, data * kMaxShardBytes), .parity = scheme.parity, .is_encrypted = is_encrypted};
  ideal.shards.resize(shards_wanted_);
  blocks_each_ = ideal.shard_blocks(scheme.parity > 0 ? data : 0);
}

std::optional<DeviceId> Placer::next_device() {
  while (shards_wanted_ > 0 && named_ < pool_.ring().size()) {
    place_ = (rotation_ + named_++) % pool_.ring().size();
    const DeviceId device = pool_.ring()[place_].id;
    if (!avoided_.contains(device) && ample_in_jbof_[pool_.jbof_at(place_)] < scheme_.most_per_jbof()) return device;
  }
  return std::nullopt;
}

void Placer::take_offer(const Extent& extent) {
  offers_.push_back({extent, pool_.jbof_at(place_)});
  if (extent.blocks < blocks_each_) return;
  ++ample_in_jbof_[offers_.back().jbof];
  --shards_wanted_;
}

Fit Placer::fit(uint64_t blob_offset) {
  std::ranges::stable_sort(offers_, std::greater(), [](const Offer& offer) { return offer.extent.blocks; });
  Fit fit;
  std::vector<Extent> allowed;
  std::vector<size_t> in_jbof(pool_.jbofs());
  for (const auto& [extent, jbof] : offers_) {
    const bool has_room = allowed.size() < std::min<size_t>(scheme_.data + scheme_.parity, kMaxSegmentShards);
    (has_room && ++in_jbof[jbof] <= scheme_.most_per_jbof() ? allowed : fit.unused).push_back(extent);
  }

  // A stripe is as short as its shortest shard, so fewer, longer extents may hold more than all of them.
  // Parity is as long as any shard, and so takes the longest.
  Segment trial{.offset = blob_offset, .parity = scheme_.parity, .is_encrypted = is_encrypted_};
  Segment best;
  for (const Extent& extent : allowed) {
    const bool is_data = trial.shards.size() >= trial.parity;
    trial.shards.insert(trial.shards.end() - (is_data ? trial.parity : 0), Shard{extent});
    if (!is_data) continue;
    fill(trial, bytes_);
    if (trial.bytes > 0 && trial.bytes >= best.bytes) best = trial;
  }
  fit.unused.insert(fit.unused.end(), allowed.begin() + static_cast<ptrdiff_t>(best.shards.size()), allowed.end());
  if (best.bytes > 0) {
    for (const Extent& tail : shorten(best, best.bytes)) fit.unused.push_back(tail);
    fit.segment = std::move(best);
  }
  return fit;
}

std::vector<Extent> shorten(Segment& segment, uint64_t bytes) {
  assert(bytes <= segment.bytes);
  segment.bytes = bytes;
  std::vector<Extent> unused;
  // Shards go empty only when there is a single stripe, which lies the same without them.
  if (bytes == 0) segment.parity = 0;
  while (segment.data_shards() > divide_up(bytes, segment.stripe_unit_bytes)) {
    const auto empty = segment.shards.end() - segment.parity - 1;
    unused.push_back(empty->extent);
    segment.shards.erase(empty);
  }
  for (size_t i = 0; i < segment.shards.size(); ++i) {
    Extent& extent = segment.shards[i].extent;
    const uint64_t needed = segment.shard_blocks(i);
    if (needed < extent.blocks) unused.push_back({extent.device, extent.first_block + needed, extent.blocks - needed});
    extent.blocks = needed;
  }
  return unused;
}

}  // namespace crowfly::layout
