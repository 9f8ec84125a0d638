#pragma once

#include "sdk/engine/chunk_cache.h"
#include "sdk/engine/worker.h"

namespace crowfly::engine {

// A worker's devices, through a cache. It answers on the worker's thread.
class CachedSource final : public ChunkSource {
 public:
  CachedSource(Worker& worker, ChunkCache& cache) : worker_(worker), cache_(cache) {}

  void fetch(const ChunkRequest& request, Done done) override {
    const StoredRead read{range_of(request), request.into, request.fails_fast, request.stop};
    cache_.fetch(read, [&worker = worker_, read, done = std::move(done)](const std::exception_ptr& error) {
      worker.post([&worker, read, done, error] {
        error&& error_in(error).fault() == Fault::uncached ? worker.read_stored(read, done) : done(error);
      });
    });
  }

  ChunkSource* discard(const ChunkRequest& request) override {
    cache_.discard(range_of(request));
    return &worker_;
  }

  uint64_t block_bytes() const override { return worker_.block_bytes(); }
  void note_failure(const layout::BlobVersion& blob, const std::exception_ptr& error) override {
    worker_.note_failure(blob, error);
  }
  bool avoids(layout::DeviceId device) override { return worker_.avoids(device); }
  Clock::duration longest_wait(layout::DeviceId device) const override { return worker_.longest_wait(device); }

 private:
  ChunkRange range_of(const ChunkRequest& request) const {
    const layout::Extent& extent = request.extent();
    return {worker_.cluster(),  request.blob,   extent.device,
            extent.first_block, request.offset, static_cast<uint32_t>(request.into.size())};
  }

  Worker& worker_;
  ChunkCache& cache_;
};

}  // namespace crowfly::engine
