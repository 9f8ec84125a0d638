#pragma once

#include <map>
#include <span>
#include <stop_token>
#include <utility>

#include "sdk/client/gpu/driver.h"
#include "sdk/client/gpu/stage_pool.h"

namespace crowfly::client {

// GPU memory whose context is known.
struct GpuMemory {
  GpuMemory part(size_t offset, size_t bytes) const { return {address + offset, bytes, context}; }

  cuda::Address address = 0;
  size_t size = 0;
  cuda::Context context = nullptr;
};

// One transfer's copies between stages and GPU memory, for one thread at a time. They run on non-blocking streams of
// its own, after the work that the caller's streams held. None is running once a call has returned or thrown.
class GpuCopier {
 public:
  struct Piece {
    GpuMemory memory;
    size_t place = 0;  // In the stage.
  };

  GpuCopier() = default;
  GpuCopier(const GpuCopier&) = delete;
  GpuCopier& operator=(const GpuCopier&) = delete;
  ~GpuCopier();

  // Finds the memory, and marks what its stream holds now. Call it on the caller's thread, since a stream's handle can
  // mean that thread's own. Requires a span that is not empty.
  GpuMemory add(ConstGpuSpan span);
  // Waits for the marked work, as the first copy does.
  void await_streams(const std::stop_token& stop);

  void to_gpu(GpuStage& stage, std::span<const Piece> pieces, const std::stop_token& stop);
  void from_gpu(GpuStage& stage, const GpuMemory& memory, const std::stop_token& stop);

 private:
  enum class Way { to_gpu, from_gpu };

  void mark(cuda::Stream stream, cuda::Event& event);
  void copy(Way way, GpuStage& stage, std::span<const Piece> pieces, const std::stop_token& stop);

  cuda::Driver* driver_ = nullptr;
  std::map<std::pair<cuda::Context, cuda::Stream>, cuda::Event> marks_;
  bool has_awaited_ = false;
  std::map<cuda::Context, cuda::Stream> streams_;
};

// For bytes that the SDK does not move itself. The two spans have the same size.
void copy_to_gpu(GpuSpan to, std::span<const std::byte> from, const std::stop_token& stop);
void copy_from_gpu(std::span<std::byte> to, ConstGpuSpan from, const std::stop_token& stop);

}  // namespace crowfly::client
