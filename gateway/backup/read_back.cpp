#include "gateway/backup/read_back.h"

#include <algorithm>

#include "gateway/async/future.h"
#include "sdk/engine/aligned_bytes.h"

namespace crowfly::gateway {
namespace {

constexpr uint64_t kWindowBytes = 4 << 20;

std::shared_ptr<const layout::Layout> layout_of(const layout::BlobVersion& blob, const layout::Segment& segment) {
  const auto made = std::make_shared<layout::Layout>(layout::Layout{segment.bytes});
  made->pieces.push_back({0, segment.bytes, blob, segment.offset, {segment}});
  return made;
}

layout::Segment shard_alone(const layout::Segment& segment, size_t shard) {
  return {0, segment.shard_bytes(shard), segment.stripe_unit_bytes, segment.chunk_bytes, {segment.shards[shard]}};
}

}  // namespace

Task<> read_back(engine::Engine& engine, ReadBack what) {
  for (const layout::Segment& segment : what.segments) {
    const auto whole = layout_of(what.blob, segment);
    const engine::AlignedBytes window = engine::aligned_bytes(std::min(kWindowBytes, segment.shard_bytes(0)));
    for (size_t shard = 0; shard < segment.shards.size(); ++shard) {
      if (what.skipped.contains(segment.shards[shard].extent.device)) continue;
      const auto alone = layout_of(what.blob, shard_alone(segment, shard));
      for (uint64_t at = 0; at < alone->size; at += kWindowBytes) {
        Future<> read;
        engine.read(alone, at, {window.get(), std::min(kWindowBytes, alone->size - at)}, read.when_done(), what.stop,
                    what.share);
        co_await read;
      }
      Future<> verified;  // The reads may have had their checksums from the cache.
      engine.verify_tables(whole, shard, verified.when_done());
      co_await verified;
    }
  }
}

}  // namespace crowfly::gateway
