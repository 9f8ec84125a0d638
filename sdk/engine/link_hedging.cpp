// The part of a link that sends reads elsewhere while its device is slow.

#include <utility>

#include "sdk/engine/link.h"
#include "sdk/engine/worker.h"

namespace crowfly::engine {
namespace {

// A device that completes nothing for this long has hung, and a reader who waits for it never earns another hedge.
constexpr std::chrono::seconds kLongestSilence{1};

}  // namespace

bool Link::is_avoided() {
  if (!standing_.is_slow() || down_) return false;
  const auto now = Clock::now();
  if (is_probing_ || !standing_.is_due_a_probe(now)) return true;
  is_probing_ = true;
  enqueue(Io::ping([this, now](const std::exception_ptr& failure) {
    is_probing_ = false;
    const auto ended = Clock::now();
    // One that is down is avoided for that reason.
    if (failure || ended - now <= worker_.patience().for_load(load_of(bytes_in_flight_))) return standing_.recover();
    standing_.fall_behind(ended);
  }));
  return true;
}

Clock::duration Link::longest_wait() const {
  if (down_) return Clock::duration::max();
  if (!connection_.queue) return dialler_.joinable() ? Clock::now() - dialled_at_ : Clock::duration();
  return active_.empty() ? Clock::duration() : Clock::now() - active_.front().sent_at;
}

bool Link::is_overdue(const Patience& patience, Clock::time_point now) const {
  if (!connection_.queue) return dialler_.joinable() && now - dialled_at_ > patience.for_connecting();
  return !active_.empty() && now - active_.front().sent_at > patience.for_load(active_.front().load);
}

void Link::check_lateness(const Patience& patience) {
  const auto fails_fast = [](const Entry& entry) { return entry.io.fails_fast && !entry.is_diverted; };
  if (std::ranges::none_of(active_, fails_fast) && std::ranges::none_of(waiting_, fails_fast)) {
    was_overdue_ = false;
    return;
  }
  worker_.check_lateness_soon();
  const auto now = Clock::now();
  // Twice running, so that it is not this process that was held up.
  const bool is_late = is_overdue(patience, now);
  if (!std::exchange(was_overdue_, is_late) || !is_late) return;
  if (!standing_.is_slow()) standing_.fall_behind(now);

  // Gathered first, since whoever is answered may enqueue more.
  std::vector<Done> ended = take_fail_fast();
  const bool has_hung = !active_.empty() && now - std::max(last_used_, active_.front().sent_at) > kLongestSilence;
  for (auto next = active_.begin(); next != active_.end();) {
    Entry& entry = *next++;
    if (!fails_fast(entry) || !(has_hung || worker_.hedges().covers(entry.sent_bytes))) continue;
    if (entry.commands_in_flight > 0 && !connection_.queue->divert_reads(&entry)) continue;
    worker_.count_hedge(entry.sent_bytes);
    entry.sent_bytes = entry.io.data.size();
    entry.error = slow_;
    entry.is_diverted = true;
    ended.push_back(std::exchange(entry.io.done, nullptr));
    if (entry.commands_in_flight == 0) active_.erase(entry.self);
  }
  for (const Done& done : ended) done(slow_);
}

}  // namespace crowfly::engine
