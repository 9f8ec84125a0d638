#include "gateway/space/stalls.h"

#include <algorithm>
#include <utility>

namespace crowfly::gateway {
namespace {

using namespace std::chrono_literals;

constexpr int kSamplesUntilLate = 1s / kStallSampleInterval;
constexpr int kSamplesUntilStalled = 2'500ms / kStallSampleInterval;

}  // namespace

// How many samples running have found commands in flight, and none completed.
int StallMeter::Silence::sample(const engine::Progress::Count& count) {
  const uint64_t before = std::exchange(ended, count.ended);
  if (ended != before) samples = 0;
  return samples = count.started == ended ? 0 : samples + 1;
}

void StallMeter::sample() {
  const int silent = std::max(writes_.sample(progress_.writes), flushes_.sample(progress_.flushes));
  late_for_ = silent > kSamplesUntilLate ? kSamplesUntilStalled : std::max(0, late_for_ - 1);
  is_stalled_ = silent > kSamplesUntilStalled;
  if (pinned_for_ > 0) --pinned_for_;
}

void StallMeter::pin() { pinned_for_ = kSamplesUntilLate; }

std::shared_ptr<void> StallListeners::add(Listener listener) {
  const std::lock_guard lock(mutex_);
  const auto entry =
      entries_.insert(entries_.end(), Entry{Executor::current(), std::make_shared<Listener>(std::move(listener))});
  return {entry->listener.get(), [this, entry](void*) {
            const std::lock_guard relock(mutex_);
            entries_.erase(entry);
          }};
}

void StallListeners::notify(const std::set<layout::DeviceId>& late) {
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : entries_) {
    entry.home->post([listener = std::weak_ptr(entry.listener), late] {
      if (const auto live = listener.lock()) (*live)(late);
    });
  }
}

}  // namespace crowfly::gateway
