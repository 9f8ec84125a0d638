#include "gateway/blobs/buffers.h"

#include <algorithm>

#include "layout/layout.h"

namespace crowfly::gateway {
namespace {

constexpr size_t kSmallBytes = layout::kChunkBytes;
constexpr size_t kLargeBytes = layout::kStripeUnitBytes;
constexpr size_t kKeptForNewTransfers = 16;
constexpr size_t kKeptForOtherTenants = 4;

}  // namespace

Buffers::Buffers(size_t budget_bytes) : all_(budget_bytes / kLargeBytes), available_(all_) {
  idle_.reserve(available_);
}

bool Buffers::may_have_another(const engine::Share& share, size_t kept) const {
  if (available_ > kKeptForNewTransfers) return true;
  const auto holder = holders_.find(share.tenant);
  if (available_ == 0 || holder == holders_.end()) return available_ > 0;
  return holder->second.buffers * priorities_ < (all_ - std::min(all_, kept)) * holder->second.priority;
}

bool Buffers::plentiful(const engine::Share& share) const {
  const std::lock_guard lock(mutex_);
  return may_have_another(share, kKeptForNewTransfers);
}

Buffers::Buffer Buffers::take(uint64_t bytes, const engine::Share& share) {
  std::unique_lock lock(mutex_, std::defer_lock);
  if (bytes > kSmallBytes) lock.lock();
  if (bytes <= kSmallBytes || !may_have_another(share, kKeptForOtherTenants)) {
    const size_t size = std::min<uint64_t>(bytes, kSmallBytes);
    const auto memory = std::make_shared_for_overwrite<std::byte[]>(size);
    return {memory, {memory.get(), size}};
  }
  if (idle_.empty()) idle_.push_back(engine::aligned_bytes(kLargeBytes));
  std::byte* memory = idle_.back().release();  // The last one used is the likeliest to be in cache.
  idle_.pop_back();
  --available_;
  const auto [holder, is_new] = holders_.try_emplace(share.tenant, Holder{0, share.tenant_priority});
  ++holder->second.buffers;
  if (is_new) priorities_ += share.tenant_priority;
  lock.unlock();
  const auto give_back = [this, holder = holder](std::byte* used) {
    const std::lock_guard relock(mutex_);
    idle_.emplace_back(used);
    ++available_;
    if (--holder->second.buffers > 0) return;
    priorities_ -= holder->second.priority;
    holders_.erase(holder);
  };
  return {std::shared_ptr<std::byte[]>(memory, give_back), {memory, std::min<uint64_t>(bytes, kLargeBytes)}};
}

}  // namespace crowfly::gateway
