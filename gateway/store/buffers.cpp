#include "gateway/store/buffers.h"

#include <algorithm>

#include "layout/layout.h"

namespace crowfly::gateway {
namespace {

constexpr size_t kSmallBytes = layout::kChunkBytes;
constexpr size_t kLargeBytes = layout::kStripeUnitBytes;
constexpr size_t kKeptForNewTransfers = 16;

}  // namespace

Buffers::Buffers(size_t budget_bytes) : available_(budget_bytes / kLargeBytes) { idle_.reserve(available_); }

bool Buffers::plentiful() const {
  const std::lock_guard lock(mutex_);
  return available_ > kKeptForNewTransfers;
}

Buffers::Buffer Buffers::take(uint64_t bytes) {
  std::unique_lock lock(mutex_, std::defer_lock);
  if (bytes > kSmallBytes) lock.lock();
  if (bytes <= kSmallBytes || available_ == 0) {
    const size_t size = std::min<uint64_t>(bytes, kSmallBytes);
    const auto memory = std::make_shared_for_overwrite<std::byte[]>(size);
    return {memory, {memory.get(), size}};
  }
  if (idle_.empty()) idle_.push_back(engine::aligned_bytes(kLargeBytes));
  std::byte* memory = idle_.back().release();  // The last one used is the likeliest to be in cache.
  idle_.pop_back();
  --available_;
  lock.unlock();
  const auto give_back = [this](std::byte* used) {
    const std::lock_guard relock(mutex_);
    idle_.emplace_back(used);
    ++available_;
  };
  return {std::shared_ptr<std::byte[]>(memory, give_back), {memory, std::min<uint64_t>(bytes, kLargeBytes)}};
}

}  // namespace crowfly::gateway
