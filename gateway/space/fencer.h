#pragma once

// 1. Space leaves quarantine only when the catalog has forgotten each controller recorded for it on its device.
// 2. A controller is forgotten only on the word of its own path and head, in a visit that began after it was seen in
//    quarantine and that passed the self-test; or on the operator's word. Time alone only decides when to ask again.

#include <functional>
#include <map>
#include <mutex>
#include <stop_token>
#include <tuple>
#include <vector>

#include "gateway/catalog/space/space_catalog.h"
#include "gateway/cluster/clock.h"
#include "gateway/space/fence_path.h"

namespace crowfly::gateway {

// Releases quarantine. One thread calls run_once(); any may call the rest.
class Fencer {
 public:
  struct Options {
    std::vector<FencePath> paths;
    fabric::ConnectOptions connect;
    Clock clock;
    // Told, on any thread, of bytes that were released, and of all that are in quarantine.
    std::function<void(uint64_t bytes, bool by_hand)> on_release = [](uint64_t, bool) {};
    std::function<void(uint64_t bytes)> on_total = [](uint64_t) {};
    // Another gateway may have put it in quarantine while this one still writes to it. OwnControllers would take the
    // live controller for a later one with its id.
    std::function<bool(const ReservationId&)> is_own_arena = [](const ReservationId&) { return false; };
  };

  Fencer(SpaceCatalog& catalog, const OwnControllers& own, Options options);

  // Reads a page of the quarantine, visits the paths that are due, and frees what it can. Blocks its thread.
  Task<> run_once();
  // Ends a visit in progress at once, and all later ones.
  void stop() { stop_.request_stop(); }

  void add_path(FencePath path);

  // A page, with why each controller is not known to be gone.
  Task<protocol::QuarantineReply> list(protocol::QuarantineRequest request);
  // Returns the bytes freed. Throws Error.
  Task<uint64_t> release_by_hand(ReleaseQuarantineRequest request);

 private:
  struct Key {
    ReservationId reservation;
    protocol::Controller controller;

    auto tied() const {
      return std::tie(reservation, controller.device, controller.path, controller.host_nqn, controller.id,
                      controller.head);
    }
    bool operator<(const Key& other) const { return tied() < other.tied(); }
  };
  struct Held {
    size_t path = 0;
    OwnControllers::Time first_seen;
    uint64_t pass = 0;   // Of the survey that last saw it.
    uint64_t round = 0;  // In which it was last probed; 0 for never.
    fabric::Finding finding;
  };
  struct Schedule {
    layout::Instant next_visit{};
    std::chrono::milliseconds pause{};
    std::string failure;  // Of the last visit.
  };
  struct Visit {
    size_t path = 0;
    std::vector<FencePath::Suspect> suspects;
    std::vector<std::pair<Key, size_t>> keys;  // Each with its suspect, since reservations share controllers.
    std::vector<fabric::Finding> findings;
    std::string failure;
  };

  Task<> survey();
  std::vector<Visit> plan_visits();
  void run(Visit& visit) const;
  std::vector<Key> record(const Visit& visit);  // Returns those that are gone.
  Task<uint64_t> free_space(ReservationId reservation, layout::DeviceId device, bool by_hand);
  std::optional<size_t> path_of(const protocol::Controller& controller) const;
  void explain(const ReservationId& reservation, HeldController& held) const;

  SpaceCatalog& catalog_;
  const OwnControllers& own_;
  Options options_;
  std::stop_source stop_;

  protocol::QuarantineRequest cursor_;
  uint64_t pass_ = 0;
  uint64_t pass_bytes_ = 0;
  uint64_t round_ = 0;

  mutable std::mutex mutex_;
  std::map<Key, Held> held_;
  std::vector<FencePath> new_paths_;  // Only run_once() changes the others.
  std::vector<Schedule> schedules_;   // One for each path.
};

}  // namespace crowfly::gateway
