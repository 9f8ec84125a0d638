#pragma once

#include <atomic>
#include <cstdint>

namespace crowfly::engine {

// What the writers that share a channel have asked of it, and how much of that has ended.
struct Progress {
  struct Count {
    std::atomic<uint64_t> started = 0;
    std::atomic<uint64_t> ended = 0;
  };

  Count writes;
  Count flushes;
};

}  // namespace crowfly::engine
