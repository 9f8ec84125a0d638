#include "gateway/store/blob_upload.h"

#include <algorithm>
#include <map>

#include "layout/placement.h"

namespace crowfly::gateway {
namespace {

// Not by address, so that a simulation replays.
struct ById {
  bool operator()(const std::shared_ptr<Arena>& a, const std::shared_ptr<Arena>& b) const { return a->id < b->id; }
};

}  // namespace

Task<> BlobUpload::receive(Source& source, uint64_t first_segment_bytes) {
  while (received_ < source.size()) {
    while (!writes_.empty() &&
           (writes_.size() >= window_ || writes_.front().done.await_ready() || !buffers_.plentiful(share_))) {
      co_await finish_oldest();
    }
    Write write{buffers_.take(source.size() - received_, share_)};
    std::span<std::byte> bytes = write.buffer.bytes;
    co_await source.fill(bytes);
    bytes = bytes.first(std::min<uint64_t>(bytes.size(), source.size() - received_));
    if (bytes.empty()) break;
    while (writer_.capacity() < received_ + bytes.size()) co_await extend(source.size(), first_segment_bytes);
    writer_.write(received_, bytes, write.done.when_done(), source.tags_from(received_));
    writes_.push_back(std::move(write));
    received_ += bytes.size();
  }
}

Task<> BlobUpload::extend(uint64_t size, uint64_t least_bytes) {
  const uint64_t placed = writer_.capacity();
  if (shards_ + layout::kMaxSegmentShards > layout::kMaxBlobShards) throw pool_is_full(size - placed);
  Placement placement = co_await arenas_.place(demand_, placed, std::min(size - placed, std::max(placed, least_bytes)));
  std::vector<std::shared_ptr<engine::Channel>> channels;
  channels.reserve(placement.arenas.size());
  for (const layout::Shard& shard : placement.segment.shards)
    channels.push_back(placement.arena_of(shard.extent)->channel);
  shards_ += placement.segment.data_shards();
  writer_.add_segment(placement.segment, std::move(channels));
  placements_.push_back(std::move(placement));
}

Task<> BlobUpload::finish_oldest() {
  Write write = std::move(writes_.front());
  writes_.pop_front();
  co_await wait_for(write.done);
}

Task<> BlobUpload::wait_for(Future<> written) {
  try {
    co_await written;
  } catch (const engine::Error& error) {
    const bool was_refused = error.fault() == engine::Fault::device_error || error.fault() == engine::Fault::no_space;
    if (was_refused) arenas_.note_failed_write(error.device());
    throw;
  }
}

Task<NewBlob> BlobUpload::flush() {
  while (!writes_.empty()) co_await finish_oldest();
  Future<> flushed;
  writer_.finish(received_, flushed.when_done());
  co_await wait_for(flushed);
  if (!placements_.empty() && placements_.back().segment.end() > received_) co_await give_back_tail();
  NewBlob blob{new_blob_id(), writer_.segments(), {}, demand_.scheme, demand_.pool};
  for (const Placement& placement : placements_) {
    for (const auto& arena : placement.arenas) {
      if (std::find(blob.reservations.begin(), blob.reservations.end(), arena->id) == blob.reservations.end()) {
        blob.reservations.push_back(arena->id);
      }
    }
  }
  co_return blob;
}

// A segment is placed only for bytes that have come, so the last alone can be too long.
Task<> BlobUpload::give_back_tail() {
  Placement& last = placements_.back();
  const std::vector<layout::Extent> unused = layout::shorten(last.segment, received_ - last.segment.offset);
  for (const auto& arena : last.arenas) {
    std::vector<layout::Extent> extents = unused;
    std::erase_if(extents, [&arena](const layout::Extent& extent) { return extent.device != arena->device(); });
    co_await arenas_.give_back(arena, std::move(extents));
  }
}

Task<> BlobUpload::abandon() {
  while (!writes_.empty()) {
    try {
      co_await finish_oldest();
    } catch (const engine::Error&) {  // NOLINT(bugprone-empty-catch): the caller has the first error
    }
  }
  const auto in_doubt = writer_.devices_in_doubt();
  std::map<std::shared_ptr<Arena>, std::vector<layout::Extent>, ById> extents;
  for (const Placement& placement : placements_) {
    for (const layout::Shard& shard : placement.segment.shards) {
      extents[placement.arena_of(shard.extent)].push_back(shard.extent);
    }
  }
  for (auto& [arena, placed] : extents) {
    // Only a controller that broke can have left a write in doubt.
    if (arena->channel->broken() && std::find(in_doubt.begin(), in_doubt.end(), arena->device()) != in_doubt.end()) {
      arena->in_doubt = true;
    }
  }
  for (auto& held : extents) co_await arenas_.give_back(held.first, std::move(held.second));
}

}  // namespace crowfly::gateway
