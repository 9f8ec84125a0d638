#include "sdk/engine/fair_queue.h"

#include <algorithm>
#include <utility>

namespace crowfly::engine {
namespace {

constexpr std::chrono::milliseconds kIdleAfter{200};
constexpr size_t kLeastBytesCharged = 16 << 10;  // A command costs a drive something, however short.

}  // namespace

double FairQueue::take(const Share& share, size_t bytes, Clock::time_point now) {
  Member& member = members_.try_emplace(share.member, Member{share.tenant}).first->second;
  uint32_t& priorities = priorities_in_[member.tenant];
  priorities += share.member_priority - std::exchange(member.priority, share.member_priority);
  member.last_seen = now;
  if (now >= next_sweep_) forget_idle_members(now);

  const double weight = static_cast<double>(share.tenant_priority * member.priority) / priorities;
  const double start_tag = std::max(current_, member.finish_tag);
  member.finish_tag =
      start_tag + static_cast<double>(std::max(bytes, kLeastBytesCharged)) / kLeastBytesCharged / weight;
  latest_ = std::max(latest_, member.finish_tag);
  return start_tag;
}

void FairQueue::forget_idle_members(Clock::time_point now) {
  next_sweep_ = now + kIdleAfter / 2;
  std::erase_if(members_, [&](const auto& entry) {
    const Member& member = entry.second;
    if (now - member.last_seen < kIdleAfter || member.finish_tag > current_) return false;
    priorities_in_[member.tenant] -= member.priority;
    if (priorities_in_[member.tenant] == 0) priorities_in_.erase(member.tenant);
    return true;
  });
}

}  // namespace crowfly::engine
