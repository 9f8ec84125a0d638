#pragma once

#include "sdk/engine/worker.h"
#include "sdk/fabric/block/device_file.h"

namespace crowfly::engine {

// The pages that the kernel has cached of the local files which the workers have open. Any thread may fetch, and each
// fetch ends before it returns.
class PageCacheSource final : public ChunkSource {
 public:
  explicit PageCacheSource(const std::vector<std::unique_ptr<Worker>>& workers) : workers_(workers) {}

  void fetch(const ChunkRequest& request, Done done) override {
    // Made once, since every read of a remote device misses.
    static const auto kMiss = std::make_exception_ptr(Error(Fault::slow, {}, "the kernel has not cached the pages"));
    const layout::Extent& extent = request.extent();
    Worker& worker = writer_of(extent.device, workers_);
    const auto file = worker.file_of(extent.device);
    if (!file || file->read_cached(extent.offset_bytes() + request.offset, request.into) != 0) return done(kMiss);
    worker.count(fabric::Transport::block, layout::round_up(request.into.size(), layout::kBlockBytes));
    done(nullptr);
  }

 private:
  const std::vector<std::unique_ptr<Worker>>& workers_;
};

}  // namespace crowfly::engine
