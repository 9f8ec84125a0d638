#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "sdk/engine/aligned_bytes.h"

namespace crowfly::gateway {

// Memory for bytes on their way through the gateway. Nobody ever waits for it: when the large buffers are all in use,
// a transfer goes on with one small buffer of its own, so slow clients cannot starve the rest. Any thread may call it.
class Buffers {
 public:
  struct Buffer {
    std::shared_ptr<std::byte[]> memory;
    std::span<std::byte> bytes;
  };

  explicit Buffers(size_t budget_bytes);

  // Of `bytes`, or else of some whole chunks.
  Buffer take(uint64_t bytes);
  // Whether a transfer may have several.
  bool plentiful() const;

 private:
  mutable std::mutex mutex_;
  std::vector<engine::AlignedBytes> idle_;
  size_t available_;
};

}  // namespace crowfly::gateway
