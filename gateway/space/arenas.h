#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "gateway/catalog/catalog.h"
#include "gateway/cluster/health_monitor.h"
#include "gateway/space/shortages.h"
#include "gateway/space/stalls.h"
#include "layout/placement.h"
#include "sdk/engine/channel.h"
#include "sdk/engine/engine.h"

namespace crowfly::gateway {

// The gateway's reservation on one device, and the one controller that writes into it. It is closed once that
// controller has broken and no upload holds it.
struct Arena {
  ReservationId id;
  std::shared_ptr<engine::Channel> channel;
  std::atomic<bool> in_doubt = false;  // A write into it may yet land.

  // The catalog's, from before it was opened. Once that has risen, it can only be closed whole.
  std::atomic<uint64_t> resync_count = 0;
  uint64_t most_blocks = 0;  // That it should take at once.
  StallMeter stall;

  layout::DeviceId device() const { return channel->controller().device; }
};

// What a writer asks of the places of its segments.
struct Demand {
  layout::Scheme scheme;
  Claimant claimant = Claimant::client;
  std::set<layout::DeviceId> shunned{};  // Unless the scheme needs them.
  PoolId pool{};
  bool is_encrypted = false;
};

struct Placement {
  layout::Segment segment;
  std::vector<std::shared_ptr<Arena>> arenas;  // Of its shards' devices, at least.

  const std::shared_ptr<Arena>& arena_of(const layout::Extent& extent) const;
};

// Space for the gateway's own writes. It is reserved in bulk and carved in memory, so that most writes cost the
// catalog their commit alone. Any thread may call it.
class Arenas {
 public:
  struct Offer {
    layout::Extent extent;
    std::shared_ptr<Arena> arena;  // Null if the device is full.
  };

  // It blocks.
  Arenas(Catalog& catalog, engine::Engine& engine);

  // A blob's next segment: all of `bytes`, or whole chunks of them. Devices that are down, draining or full are passed
  // over.
  Task<Placement> place(const Demand& demand, uint64_t blob_offset, uint64_t bytes);
  Task<Offer> place_on(layout::DeviceId device, uint64_t blocks, Claimant claimant);  // All of them, in one extent.

  // Frees extents that were placed but will not be committed. Requires that no write into them is in flight.
  Task<> give_back(std::shared_ptr<Arena> arena, std::vector<layout::Extent> extents);
  // Frees what a pool's arenas have not yet placed, for a client that needs it.
  Task<> give_back_spare(PoolId pool);

  std::shared_ptr<const layout::Pool> pool(PoolId id);  // Throws Error if it is not yet known.
  Shortages& shortages() { return shortages_; }
  StallListeners& stall_listeners() { return stall_listeners_; }
  Task<> sample_stalls();  // To be called each kStallSampleInterval.

  // Those whose controller has broken, or could not be opened, and is not yet replaced; and the dead.
  std::set<layout::DeviceId> lost_devices();
  std::set<layout::DeviceId> unreachable_devices();  // Of those, the ones that could not be opened.
  void note_unreachable(layout::DeviceId device);    // Before an arena has found that out.
  // A device that is up but fails writes is shunned for a while, or it would fail most of the pool's.
  void note_failed_write(layout::DeviceId device);
  std::set<layout::DeviceId> failing_devices();
  std::set<layout::DeviceId> slow_devices() const { return health_.slow_devices(); }
  std::set<layout::DeviceId> shunned_devices();                                       // Both kinds.
  std::set<layout::DeviceId> dead_devices() const { return health_.dead_devices(); }  // Though they may be connected.

  HealthMonitor::Channels channels();  // Those that are whole.
  void ping_devices() { health_.ping(channels()); }

  std::shared_ptr<Arena> open_arena_on(layout::DeviceId device);  // Null unless there is one.

  bool has_open(const ReservationId& arena);  // Its controller may then be alive, even if another gateway has ended it.

  // Closes the arenas of broken controllers, and opens one on each device that has none. So a device's loss is noticed
  // even when only clients write. A device that is draining keeps an empty one.
  Task<> run_once();
  void learn_of(const ClusterRecord& cluster);  // Sooner than run_once() would.
  Task<> close_all();                           // Requires that no upload is left.

 private:
  struct Slot {
    layout::DeviceId device{};
    uint64_t max_refill_blocks = 0;
    uint64_t refill_blocks = 0;
    std::shared_ptr<Arena> arena;
    std::multimap<uint64_t, uint64_t> free;  // Length to first block.
    bool busy = false;                       // One coroutine is opening or refilling the arena.
    std::vector<Future<>::Promise> waiters;
    bool lost = false;
    bool has_taken_space = false;
    bool is_open_to_caches = false;  // Its space was reserved within what caches may take.
    std::chrono::steady_clock::time_point shunned_until{};
    std::exception_ptr down;  // Why it could not be opened.
  };

  // These give nothing if there is no room, or once `failures_` has passed `failures`. A device that could not be asked
  // sets `trouble`.
  Task<std::optional<Placement>> try_placing(layout::Placer& placer, uint64_t blob_offset, Claimant claimant,
                                             uint64_t failures, std::exception_ptr& trouble);
  Task<Offer> offer(layout::DeviceId device, uint64_t blocks, Claimant claimant, uint64_t failures = UINT64_MAX);
  Task<> open(Slot& slot);
  Task<> reopen(Slot& slot);  // And ends the slot's turn.
  Task<> refill(Slot& slot, uint64_t least_blocks, Claimant claimant);
  Task<> close_unused();
  void put_back(const Offer& offer);

  // These require the mutex.
  static Offer carve(Slot& slot, uint64_t blocks);
  void set_aside(Slot& slot);
  bool is_idle(const Slot& slot) const;  // No upload is using its controller.
  bool is_spent(const Arena& arena) const {
    return arena.channel->broken() || arena.resync_count != catalog_.cluster.resync_count();
  }
  static void end_turn(Slot& slot);

  Catalog& catalog_;
  engine::Engine& engine_;
  std::atomic<size_t> rotation_ = 0;
  std::atomic<uint64_t> failures_ = 0;  // How often a device has begun to be shunned for one.
  HealthMonitor health_;
  Shortages shortages_{catalog_};
  StallListeners stall_listeners_;
  std::mutex mutex_;
  std::map<layout::DeviceId, Slot> slots_;
  std::map<PoolId, std::shared_ptr<const layout::Pool>> pools_;
  std::vector<std::shared_ptr<Arena>> set_aside_;
};

// The engine's open_channel as a future.
Future<std::shared_ptr<engine::Channel>> open_channel(engine::Engine& engine, layout::DeviceId device);

// Tells devices of reclaimed blocks, so that flash need not keep them and a file gives them back. It does a bounded
// batch for each device that is up.
Task<> deallocate_reclaimed(SpaceCatalog& catalog, Arenas& arenas);

}  // namespace crowfly::gateway
