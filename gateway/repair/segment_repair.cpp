#include "gateway/repair/segment_repair.h"

#include <algorithm>

#include "gateway/blobs/blob_upload.h"
#include "layout/tables.h"

namespace crowfly::gateway {
namespace {

using layout::DeviceId;
using layout::Segment;

constexpr uint64_t kLeastReadBytes = 4 << 20;
constexpr uint64_t kMostReadBytes = 16 << 20;

// Reads whole stripes, so that rebuilding a unit needs no second read of the others.
class SegmentSource : public Source {
 public:
  SegmentSource(const SegmentReader& reader, const Segment& segment)
      : reader_(reader),
        size_(segment.bytes),
        tags_(layout::divide_up(size_, layout::kChunkBytes)),
        window_bytes_(std::min({layout::round_up(kLeastReadBytes, segment.data_shards() * segment.stripe_unit_bytes),
                                kMostReadBytes, size_})),
        window_(engine::aligned_bytes(window_bytes_)) {}

  uint64_t size() const override { return size_; }
  Task<Summary> finish() override { co_return Summary{}; }
  std::span<const layout::Tag> tags_from(uint64_t offset) const override {
    return std::span(tags_).subspan(offset / layout::kChunkBytes);
  }

  Task<> fill(std::span<std::byte> buffer) override {
    while (!buffer.empty()) {
      if (unused_.empty()) {
        unused_ = {window_.get(), std::min(window_bytes_, size_ - read_)};
        reader_.pace(unused_.size());
        co_await reader_.read(read_, unused_, std::span(tags_).subspan(read_ / layout::kChunkBytes));
        read_ += unused_.size();
      }
      const size_t count = std::min(buffer.size(), unused_.size());
      std::ranges::copy(unused_.first(count), buffer.begin());
      buffer = buffer.subspan(count);
      unused_ = unused_.subspan(count);
    }
  }

 private:
  const SegmentReader& reader_;
  const uint64_t size_;
  std::vector<layout::Tag> tags_;
  const uint64_t window_bytes_;
  const engine::AlignedBytes window_;
  std::span<std::byte> unused_;
  uint64_t read_ = 0;
};

}  // namespace

SegmentRepair::SegmentRepair(const Parts& parts, const SegmentReader& reader, const Segment& segment, Need need,
                             RepairSetting& setting)
    : parts_(parts),
      reader_(reader),
      segment_(segment),
      need_(std::move(need)),
      setting_(setting),
      pool_(setting.places.at(need_.pool).pool) {
  for (size_t shard = 0; shard < segment.shards.size(); ++shard) {
    const DeviceId device = holder(shard);
    if (is_lost(shard) || is_outside(shard) || need_.damaged.contains(device) || need_.shunned.contains(device)) {
      unplaced_.push_back(shard);
    }
  }
  // They come first, since they cannot be left behind.
  std::ranges::stable_partition(unplaced_, [this](size_t shard) { return is_outside(shard); });
}

bool SegmentRepair::is_outside(size_t shard) const {
  return std::ranges::count(pool_.ring(), holder(shard), &layout::Pool::Member::id) == 0;
}

bool SegmentRepair::are_the_others_in_order() const {
  Segment others{.parity = segment_.parity};
  for (size_t shard = 0; shard < segment_.shards.size(); ++shard) {
    if (std::ranges::count(unplaced_, shard) == 0) others.shards.push_back({segment_.shards[shard].extent});
  }
  return pool_.protects(others, need_.scheme);
}

void SegmentRepair::require_readable() const {
  if (segment_.shards_on(setting_.down) <= segment_.parity) return;
  // An operator may delete what is said to be lost, so a broken connection is not proof enough.
  std::set<DeviceId> gone = parts_.arenas.unreachable_devices();
  // A drive may have died behind a target that still takes connections.
  std::ranges::set_intersection(parts_.arenas.dead_devices(), setting_.given_up, std::inserter(gone, gone.end()));
  if (segment_.shards_on(gone) > segment_.parity) throw Unreadable("too many of its devices are down");
  throw Error(Code::service_unavailable, "The connection to a device is being made again.");
}

Task<SegmentRepair::Outcome> SegmentRepair::run() {
  require_readable();
  std::exception_ptr error;
  Outcome outcome;
  try {
    if (layout::has_usual_tables(segment_) && are_the_others_in_order()) co_await place_shards();
    const auto can_wait = [this](size_t shard) { return is_lost(shard) && !is_outside(shard); };
    if (!placed_.empty() && std::ranges::all_of(unplaced_, can_wait)) {
      const bool is_swapped = co_await move_shards();
      outcome.is_overtaken = !is_swapped;
      for (const auto& [shard, place] : placed_) outcome.left_devices.insert(holder(shard));
      if (!unplaced_.empty()) outcome.lack = lack_of_place();
      if (is_swapped) co_return outcome;
    }
  } catch (...) {
    error = std::current_exception();
  }
  co_await give_back();
  if (error) std::rethrow_exception(error);
  if (outcome.is_overtaken) co_return outcome;
  co_return co_await rewrite_or_wait();
}

Task<> SegmentRepair::place_shards() {
  const std::set<DeviceId> failing = parts_.arenas.shunned_devices();
  Segment after = segment_;
  for (const size_t shard : std::exchange(unplaced_, {})) {
    const uint64_t blocks = segment_.shard_blocks(shard);
    std::vector<DeviceId> devices = setting_.places_for(after, shard, need_.pool, need_.scheme);
    std::erase_if(devices,
                  [this](DeviceId one) { return setting_.given_up.contains(one) || need_.shunned.contains(one); });
    std::ranges::stable_partition(devices, [&](DeviceId one) { return !failing.contains(one); });
    for (const DeviceId device : devices) {
      if (setting_.down.contains(device)) {
        is_place_down_ = true;
        continue;
      }
      RepairSetting::Room& room = setting_.rooms.at(device);
      if (is_lost(shard) && !room.takes_rebuilt(blocks)) continue;
      // Before the wait, so that the repairs beside this one see it.
      const uint64_t claimed = std::min(room.free_blocks, blocks);
      room.free_blocks -= claimed;
      Arenas::Offer offer = co_await parts_.arenas.place_on(device, blocks, setting_.claimant);
      if (!offer.arena) {
        room.free_blocks += claimed;
        continue;
      }
      after.shards[shard].extent = offer.extent;
      placed_[shard] = std::move(offer);
      break;
    }
    if (placed_.contains(shard)) continue;
    unplaced_.push_back(shard);
    is_place_full_ |= !devices.empty();
  }
}

Task<bool> SegmentRepair::move_shards() {
  NewBlob replacement{.scheme = need_.scheme, .pool = need_.pool};
  try {
    Segment written = co_await write_shards(reader_, segment_, placed_, segment_.shards_on(setting_.down) > 0);
    replacement.segments.push_back(std::move(written));
  } catch (const engine::Error& error) {
    if (error.was_refused()) parts_.arenas.note_failed_write(error.device());
    throw;
  }
  for (const auto& [shard, place] : placed_) replacement.reservations.push_back(place.arena->id);
  co_return co_await swap_in(std::move(replacement));
}

Task<> SegmentRepair::give_back() {
  for (const auto& [shard, place] : placed_) {
    std::vector<layout::Extent> extents(1, place.extent);
    co_await parts_.arenas.give_back(place.arena, std::move(extents));
  }
}

// A narrower segment takes more space, for good. So a lost device never causes one until it is drained.
Task<SegmentRepair::Outcome> SegmentRepair::rewrite_or_wait() {
  const bool has_lost = segment_.shards_on(setting_.given_up) > 0;
  const bool has_outside = std::ranges::any_of(unplaced_, [this](size_t shard) { return is_outside(shard); });
  if (has_outside && is_place_down_) {
    throw Error(Code::service_unavailable, "A device that a drain needs is down.");
  }
  const bool keeps_width = setting_.rebalancer || (has_lost && !has_outside && segment_.parity >= need_.scheme.parity);
  const size_t least_width = keeps_width ? std::min<size_t>(segment_.data_shards(), need_.scheme.data) : 1;
  Demand demand{need_.scheme, setting_.claimant, need_.shunned, need_.pool, segment_.is_encrypted};
  Outcome outcome;
  if (has_lost) {
    const size_t width = pool_.widest(need_.scheme, setting_.down);
    outcome.lack = lack_of_place();
    if (width < least_width) co_return outcome;
    const uint64_t blocks =
        layout::divide_up(segment_.bytes / std::min(width, segment_.data_shards()), layout::kBlockBytes);
    demand.shunned = setting_.down;
    for (const auto& [device, room] : setting_.rooms) {
      if (!room.takes_rebuilt(blocks)) demand.shunned.insert(device);
    }
    outcome.lack = Lack::room;
    if (pool_.widest(need_.scheme, demand.shunned) < least_width) co_return outcome;
    outcome.lack = Lack::nothing;
  }
  const bool is_swapped = co_await rewrite(std::move(demand), least_width);
  outcome.is_overtaken = !is_swapped;
  for (const layout::Shard& shard : segment_.shards) outcome.left_devices.insert(shard.extent.device);
  co_return outcome;
}

Task<bool> SegmentRepair::rewrite(Demand demand, size_t least_width) {
  SegmentSource source(reader_, segment_);
  BlobUpload upload(parts_.arenas, parts_.buffers, parts_.window, std::move(demand), setting_.share);
  std::exception_ptr error;
  try {
    co_await upload.receive(source, segment_.bytes);
    NewBlob replacement = co_await upload.flush();
    for (Segment& written : replacement.segments) {
      written.offset += segment_.offset;
      const size_t units = layout::divide_up(written.bytes, written.stripe_unit_bytes);
      if (written.data_shards() < std::min(least_width, units)) throw pool_is_full(segment_.bytes);
      for (const layout::Shard& shard : written.shards) setting_.note_placed(shard.extent);
    }
    const bool is_swapped = co_await swap_in(std::move(replacement));
    if (is_swapped) co_return true;
  } catch (...) {
    error = std::current_exception();
  }
  co_await upload.abandon();
  if (error) std::rethrow_exception(error);
  co_return false;
}

Task<bool> SegmentRepair::swap_in(NewBlob replacement) {
  uint64_t bytes = 0;
  for (const Segment& written : replacement.segments) {
    for (size_t shard = 0; shard < written.shards.size(); ++shard) {
      const bool is_kept =
          std::ranges::count(segment_.shards, written.shards[shard].extent, &layout::Shard::extent) > 0;
      bytes += is_kept ? 0 : written.shard_bytes(shard);
    }
  }
  auto swapped = parts_.catalog.replace_segment(reader_.leased.resolved.layout.pieces[0].blob, std::move(replacement));
  const bool is_swapped = co_await swapped;
  if (is_swapped) parts_.written_bytes += bytes;
  co_return is_swapped;
}

}  // namespace crowfly::gateway
