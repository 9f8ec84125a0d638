#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "gateway/catalog/catalog.h"
#include "layout/lease.h"

namespace crowfly::gateway {

// Writes that found no room in their pool. One that would fit once retired space is free, or once caches have given
// way, waits for that, within a bound. Any thread may call it.
class Shortages {
 public:
  struct Options {
    std::function<layout::Instant()> clock;
    std::chrono::milliseconds lease{};
    std::function<layout::Instant()> reclaimed_by;  // When what the sweeper has seen will be free.
    std::function<Future<>()> take_snapshot;
    std::function<std::set<layout::DeviceId>()> lost_devices;
  };

  // One write's, over all its waits.
  struct Wait {
    PoolId pool{};
    layout::Scheme scheme;
    Claimant claimant = Claimant::client;
    uint64_t bytes = 0;  // That it still needs.
    std::optional<layout::Instant> until{};
    std::optional<std::pair<uint64_t, uint64_t>> tried_with{};  // The pool's free and retired bytes.
  };

  // A pool's space on the devices that take writes.
  struct Room {
    uint64_t all_bytes = 0;
    uint64_t free_bytes = 0;
    uint64_t retired_bytes = 0;
    // The most that objects could get once the retired and cached space is free. Gaps and uneven devices may leave them
    // less.
    uint64_t object_bytes = 0;
    uint64_t needed_bytes = 0;   // On the devices, for the write.
    uint64_t lacking_bytes = 0;  // Of those, once the retired space is free.
  };

  // The free and retired bytes that writes need of a pool, which its caches must make up.
  struct Wanted {
    uint64_t spare_bytes = 0;
    uint64_t usable_bytes = 0;  // Beyond the headroom.
  };

  explicit Shortages(Catalog& catalog) : catalog_(catalog) {}

  // Writes wait only between these two, when run_once() must be called several times in each second and each lease.
  void start(Options options);
  void stop();
  Task<> run_once();

  // Ready when the write should try again, which is within a third of a lease. Throws Error if it should give up.
  // `wait` must outlive it.
  Future<> wait_for_room(Wait& wait);

  // Throws Error for a cache's write, if another write has waited for room in the last lease.
  void admit(PoolId pool, Claimant claimant) const;
  // A write of so many bytes has begun. It reserves in steps, and caches should not wait for each to run short.
  void expect(PoolId pool, const layout::Scheme& scheme, Claimant claimant, uint64_t bytes);
  std::map<PoolId, Wanted> take_wanted();

  void note_refusal(PoolId pool);
  // Those that refused a write for lack of space in the last minute, and have regained none since.
  std::set<PoolId> refusing_pools() const;

 private:
  struct Waiter {
    Wait* wait = nullptr;
    layout::Instant since;
    Future<>::Promise promise;
  };
  struct Refusal {
    layout::Instant at;
    std::optional<uint64_t> spare_bytes;  // Of the pool, just after.
  };

  struct Expected {
    uint64_t bytes = 0;
    layout::Instant until{};
  };

  bool must_look();
  bool should_retry(const Waiter& waiter, const ClusterStatus& usage, const SnapshotSurvey& survey,
                    uint64_t cached_bytes);
  void ask_caches(const Wait& wait, const Room& room, uint64_t cached_bytes, bool has_failed_with_it);
  void hasten_snapshot();
  void forget_relieved(const ClusterStatus& usage, const ClusterRecord& cluster);

  Catalog& catalog_;
  Options options_;
  std::optional<Future<>> snapshot_;
  layout::Instant next_snapshot_at_{};
  layout::Instant next_look_at_{};

  mutable std::mutex mutex_;
  bool is_started_ = false;
  std::vector<Waiter> waiters_;
  std::map<PoolId, Refusal> refusals_;
  std::map<PoolId, Wanted> wanted_;
  std::map<PoolId, Expected> largest_writes_;
  std::map<PoolId, layout::Instant> caches_wait_until_;
};

}  // namespace crowfly::gateway
