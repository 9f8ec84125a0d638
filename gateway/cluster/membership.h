#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "gateway/catalog/catalog.h"
#include "gateway/cluster/clock.h"
#include "gateway/cluster/periodic_task.h"

namespace crowfly::gateway {

// This gateway's place among those that share its catalog. Any thread may call it.
class Membership {
 public:
  // The sole right to write labels and anchors. It blocks, and throws Error if other gateways keep it for `timeout`.
  class LabelLock {
   public:
    explicit LabelLock(Membership& membership, std::chrono::milliseconds timeout = std::chrono::minutes(1));
    ~LabelLock();

   private:
    ClusterCatalog& catalog_;
    const std::lock_guard<std::mutex> lock_;
  };

  // Joins, and stays a member until it is destroyed. `name` is the same at each start. It blocks.
  Membership(Catalog& catalog, const std::string& name, Clock clock, std::chrono::milliseconds lease);
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership();

  // Calls `step` of the start again for as long as it throws OthersSilent, which is about a lease at most.
  template <class Step>
  static auto once_others_are_heard(const Step& step) {
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds(200))) {
      try {
        return step();
      } catch (const OthersSilent&) {  // NOLINT(bugprone-empty-catch)
      }
    }
  }

  // Gives the epoch for clients, unless that is this gateway's own. It blocks, and throws Error.
  std::optional<uint64_t> agree(Terms terms);
  void note_started() { has_started_ = true; }  // From now on, it joins again if it is expelled.

  // One gateway does the work that would only be wasted if all did. For a moment that may be two, or none.
  bool leads() const { return crew().is_led_here(); }
  Crew crew() const { return crew_; }
  void note_lost_devices(size_t count) { lost_devices_ = count; }

 private:
  Task<> beat();

  Catalog& catalog_;
  const Clock clock_;
  const std::chrono::milliseconds silence_;
  std::atomic<Crew> crew_;
  std::atomic<bool> has_started_ = false;
  std::atomic<size_t> lost_devices_ = 0;
  std::mutex labels_;
  layout::Instant last_beat_{};
  layout::Instant beating_since_{};
  std::optional<PeriodicTask> heartbeats_;
};

}  // namespace crowfly::gateway
