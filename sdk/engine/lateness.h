#pragma once

// What a worker knows of how quick its devices are (docs/internals/fabric.md, "Slow devices").

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>

namespace crowfly::engine {

// Latency is compared for each unit of load, or a device would look slow for being given more than the others.
inline uint32_t load_of(uint64_t bytes_in_flight) { return 1 + bytes_in_flight / (256 << 10); }

// When a command is overdue.
struct Patience {
  using Duration = std::chrono::steady_clock::duration;

  Duration for_load(uint32_t load) const { return std::max(least, 8 * usual * load); }
  Duration for_connecting() const { return 4 * for_load(1); }

  Duration least{};
  Duration usual{};  // The median device's latency for one unit.
};

// One device's latency, and whether reads should avoid it.
class Standing {
 public:
  using Clock = std::chrono::steady_clock;

  std::optional<Clock::duration> unit_latency() const { return unit_latency_; }
  void note_latency(Clock::duration latency, uint32_t load) {
    const Clock::duration sample = latency / load;
    unit_latency_ = unit_latency_ ? *unit_latency_ + (sample - *unit_latency_) / 8 : sample;
  }

  bool is_slow() const { return is_slow_; }
  bool is_due_a_probe(Clock::time_point now) const { return is_slow_ && now >= probe_at_; }
  void recover() { is_slow_ = false; }

  // The rest doubles with each relapse, since a device that is short of bandwidth passes every probe.
  void fall_behind(Clock::time_point now) {
    rest_ = now > probe_at_ + kLongestRest ? kFirstRest : std::clamp(2 * rest_, kFirstRest, kLongestRest);
    probe_at_ = now + rest_;
    is_slow_ = true;
  }

 private:
  static constexpr std::chrono::milliseconds kFirstRest{100};
  static constexpr std::chrono::milliseconds kLongestRest{5'000};

  std::optional<Clock::duration> unit_latency_;
  bool is_slow_ = false;
  std::chrono::milliseconds rest_{0};
  Clock::time_point probe_at_;
};

// Keeps the reads that are sent twice to a twentieth of all, so that hedging cannot deepen an overload.
class HedgeBudget {
 public:
  void earn(uint64_t bytes_read) { credit_ = std::min(kMostCredit, credit_ + cost_of(bytes_read) / 20); }
  bool covers(uint64_t bytes) const { return cost_of(bytes) <= credit_; }
  void spend(uint64_t bytes) { credit_ -= std::min(credit_, cost_of(bytes)); }

 private:
  static constexpr uint64_t kMostCredit = 64 << 20;

  // A small read costs a device its command, more than its bytes.
  static uint64_t cost_of(uint64_t bytes) { return std::max<uint64_t>(bytes, 64 << 10); }

  uint64_t credit_ = 2 << 20;
};

}  // namespace crowfly::engine
