#include "gateway/store/lifecycle_runner.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace crowfly::gateway {
namespace {

// So that a mass expiry holds up neither clients' writes nor a shutdown.
constexpr int kBatchesAtOnce = 100;

// Searching takes a hundredth of one thread, unless passes would then be further apart than this.
constexpr int kRestPerSearch = 100;
constexpr std::chrono::hours kLongestRest{6};

}  // namespace

Task<> LifecycleRunner::run_once(WallTime now) {
  for (int batch = 0; batch < kBatchesAtOnce && clock_() >= rests_until_; ++batch) {
    const layout::Instant started = clock_();
    LifecycleProgress progress = co_await catalog_.survey_lifecycle(cursor_, now);
    searching_ += clock_() - started;
    if (progress.due > 0) progress = co_await catalog_.apply_lifecycle(cursor_, now);
    removed_ += progress.due;
    cursor_ = progress.next.value_or(LifecycleCursor());
    if (progress.next) continue;

    if (removed_ > 0) spdlog::info("lifecycle rules expired {} object(s), version(s) or upload(s)", removed_);
    rests_until_ = clock_() + std::min<layout::Instant>(searching_ * kRestPerSearch, kLongestRest);
    searching_ = {};
    removed_ = 0;
    break;
  }
}

}  // namespace crowfly::gateway
