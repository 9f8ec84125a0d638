#pragma once

#include <condition_variable>
#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <stop_token>
#include <vector>

#include "crowfly/memory.h"
#include "sdk/client/gpu/driver.h"

namespace crowfly::client {

inline constexpr size_t kStageBytes = 4 << 20;
inline constexpr size_t kMaxStages = 16;
inline constexpr size_t kMaxStagesPerTransfer = 8;

// A host buffer through which GPU memory is read and written, registered once with RDMA and once with CUDA. It is our
// own mapping, since memory that CUDA allocated would vanish with the context that asked for it.
class GpuStage {
 public:
  GpuStage();

  std::span<std::byte> bytes() const { return {memory_.get(), kStageBytes}; }
  // Requires a current context. It may be repeated.
  void pin(const cuda::Driver& driver);

 private:
  struct Unmap {
    void operator()(std::byte* memory) const;
  };

  const std::unique_ptr<std::byte, Unmap> memory_;
  const RegisteredMemory registered_;
  bool is_pinned_ = false;
};

// The process's stages, which are made as they are needed, and kept. Any thread may use it.
class StagePool {
 public:
  struct GiveBack {
    void operator()(GpuStage* stage) const;
  };
  using Held = std::unique_ptr<GpuStage, GiveBack>;

  static StagePool& get();

  // Waits its turn. Only for a caller that holds none, or callers could wait for each other.
  Held take(const std::stop_token& stop);
  // Null if none is free, or if anyone is waiting.
  Held try_take();

  size_t held() const;
  size_t waiting() const;

 private:
  size_t held_locked() const { return stages_.size() - free_.size(); }
  Held take_locked();

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::list<GpuStage> stages_;
  std::vector<GpuStage*> free_;
  std::list<uint64_t> waiting_;  // Tickets, oldest first.
  uint64_t next_ticket_ = 0;
};

}  // namespace crowfly::client
