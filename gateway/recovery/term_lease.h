#pragma once

#include <condition_variable>
#include <thread>

#include "gateway/space/arenas.h"
#include "layout/lease.h"

namespace crowfly::gateway {

// Lets a gateway answer from its catalog only while the fences have lately shown that no other has taken over. It
// reads them on a thread of its own, and halts the catalog if one has. Any thread may call it.
class TermLease {
 public:
  // A successor waits this long between raising the fences and its first change.
  static constexpr std::chrono::milliseconds kDuration{500};

  TermLease(Catalog& catalog, engine::Engine& engine, Arenas& arenas, bool is_sole_catalog);

  void learn_of(const JournalSurvey& survey);  // First, right after the takeover.
  Future<> confirm();                          // For a request that has just come. It fails with Error.
  bool is_refusing() const { return is_refusing_; }

 private:
  struct Reading {
    bool is_in_flight = false;
    layout::Instant asked_at{};
    layout::Instant failed_at{};
    std::string failure;
    layout::Instant fence_at{};  // When the read that gave `fence` was sent.
    uint64_t fence = 0;
  };
  struct Waiter {
    layout::Instant since;
    Future<>::Promise promise;
  };
  // Reads may end after the lease is gone.
  struct Shared {
    void note(layout::DeviceId device, uint64_t fence, const std::exception_ptr& error);

    std::mutex mutex;
    std::condition_variable_any woken;
    bool is_woken = false;
    std::map<layout::DeviceId, Reading> readings;
    std::vector<Waiter> waiters;
  };

  void run(const std::stop_token& stop);
  void tend();
  void ask(const Anchor& anchor);
  void refresh_anchor(const Anchor& anchor, bool has_later_fence);
  // These four require the mutex.
  bool are_enough(const Anchor& anchor, const std::set<layout::DeviceId>& devices) const;
  std::string why_refused(layout::Instant since) const;
  void extend(const Anchor& anchor);
  bool is_hopeless(const Anchor& anchor, const std::set<layout::DeviceId>& dead, layout::Instant since) const;
  std::shared_ptr<const Anchor> known_anchor() const;

  Catalog& catalog_;
  engine::Engine& engine_;
  Arenas& arenas_;
  const bool is_sole_catalog_;
  const std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  std::shared_ptr<const Anchor> anchor_;  // It and the next three are under the mutex.
  std::set<layout::DeviceId> behind_;
  // A device counts as behind only once the lease has been renewed without that, or a partition would excuse itself.
  std::set<layout::DeviceId> said_behind_;
  layout::Instant said_behind_at_{};
  std::atomic<bool> has_term_ = false;
  std::atomic<layout::Instant> confirmed_at_{};
  std::atomic<bool> is_refusing_ = false;
  std::jthread thread_;
};

}  // namespace crowfly::gateway
