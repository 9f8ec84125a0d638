#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "sdk/engine/aligned_bytes.h"
#include "sdk/engine/share.h"

namespace crowfly::gateway {

// Memory for bytes on their way through the gateway. Nobody ever waits for it: when the large buffers are all in use,
// a transfer goes on with one small buffer of its own, so slow clients cannot starve the rest. The last large ones are
// for tenants that have less than their share. Any thread may call it.
class Buffers {
 public:
  struct Buffer {
    std::shared_ptr<std::byte[]> memory;
    std::span<std::byte> bytes;

    // The callback for a read into it. That keeps the memory, since whoever waits for the read may go away first.
    auto kept_until(std::function<void(std::exception_ptr)> done) const {
      return [kept = memory, done = std::move(done)](std::exception_ptr error) mutable {
        kept.reset();
        done(std::move(error));
      };
    }
  };

  explicit Buffers(size_t budget_bytes);

  // Of `bytes`, or else of some whole chunks.
  Buffer take(uint64_t bytes, const engine::Share& share = {});
  // Whether a transfer may have several.
  bool plentiful(const engine::Share& share = {}) const;

 private:
  struct Holder {
    size_t buffers = 0;
    uint32_t priority = 0;
  };

  bool may_have_another(const engine::Share& share, size_t kept) const;  // Requires the mutex.

  const size_t all_;
  mutable std::mutex mutex_;
  std::map<uint64_t, Holder> holders_;  // By tenant.
  uint64_t priorities_ = 0;             // Of them all.
  std::vector<engine::AlignedBytes> idle_;
  size_t available_;
};

}  // namespace crowfly::gateway
