#pragma once

#include <chrono>
#include <map>

#include "sdk/engine/share.h"

namespace crowfly::engine {

// The order in which one link's commands go: start-time fair queueing. A tag is a time on a virtual clock that runs
// as commands are sent, and each command puts off its sender's next by its bytes over the sender's weight.
class FairQueue {
 public:
  using Clock = std::chrono::steady_clock;

  double take(const Share& share, size_t bytes, Clock::time_point now);  // Returns the command's start tag.
  double current() const { return current_; }
  void begin(double start_tag) { current_ = std::max(current_, start_tag); }
  void note_idle() { current_ = latest_; }  // Nobody owes anything for what no other wanted.
  bool is_contended() const { return members_.size() > 1; }

 private:
  struct Member {
    uint64_t tenant = 0;
    uint32_t priority = 0;
    double finish_tag = 0;
    Clock::time_point last_seen{};
  };

  void forget_idle_members(Clock::time_point now);

  std::map<uint64_t, Member> members_;
  std::map<uint64_t, uint32_t> priorities_in_;  // By tenant, the sum of its members'.
  double current_ = 0;
  double latest_ = 0;
  Clock::time_point next_sweep_;
};

}  // namespace crowfly::engine
