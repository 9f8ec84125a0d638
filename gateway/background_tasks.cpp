#include "gateway/background_tasks.h"

#include <algorithm>

#include "gateway/space/arenas.h"
#include "gateway/space/evictor.h"

namespace crowfly::gateway {
namespace {

using namespace std::chrono_literals;

Task<> follow(Storage& storage, Membership& membership, const std::function<void()>& ask_to_stop) {
  membership.note_lost_devices(storage.arenas.lost_devices().size());
  if (!storage.catalog.reason_to_stop().empty()) co_return ask_to_stop();
  co_await storage.device_events.catch_up();
}

Task<> ping_devices(Storage& storage) {
  storage.arenas.ping_devices();
  co_return storage.rollbacks.release_waiters();
}

// The epoch follows at once, so that a catalog which has gone back to before a snapshot cannot start and replace it.
Task<> take_snapshots(Storage& storage) {
  const uint64_t before = storage.snapshotter.taken();
  co_await storage.snapshotter.run_once();
  if (storage.snapshotter.taken() != before) co_await storage.epochs.run_once(/*is_urgent=*/true);
}

Task<> run_lifecycle_rules(LifecycleRunner& lifecycle, const Membership& membership) {
  if (membership.leads()) co_await lifecycle.run_once(wall_time());
}

}  // namespace

BackgroundTasks::BackgroundTasks(const Settings& settings, Storage& storage, Membership& membership,
                                 const std::function<void()>& ask_to_stop)
    : storage_(storage) {
  const auto pause = std::min<std::chrono::milliseconds>(settings.lease / 10, 1s);
  Arenas& arenas = storage.arenas;
  sweeping_.emplace("sweeping", pause, [&] { return storage.sweeper.sweep(); });
  tasks_.emplace_back("following the catalog", pause,
                      [&, ask_to_stop] { return follow(storage, membership, ask_to_stop); });
  tasks_.emplace_back("holding", pause, [&] { return storage.leases.hold_kept(); });
  tasks_.emplace_back("maintaining arenas", pause, [&] { return arenas.run_once(); });
  // By itself, since every other task may be waiting for a device or the catalog.
  tasks_.emplace_back("pinging devices", pause, [&] { return ping_devices(storage); });
  tasks_.emplace_back("looking for lost writes", pause, [&] { return storage.rollbacks.run_once(); });
  tasks_.emplace_back("looking for stalled writes", kStallSampleInterval, [&] { return arenas.sample_stalls(); });
  arenas.shortages().start(
      {engine::boot_time, settings.lease, std::bind_front(&Sweeper::reclaimed_by, &storage.sweeper),
       std::bind_front(&Snapshotter::take_one, &storage.snapshotter), std::bind_front(&Arenas::lost_devices, &arenas)});
  tasks_.emplace_back("waiting for space", std::min(pause, 100ms), [&] { return arenas.shortages().run_once(); });
  tasks_.emplace_back("maintaining caches", pause, [&] { return maintain_caches(storage.catalog, arenas); });
  if (settings.deallocates)
    tasks_.emplace_back("deallocating", pause, [&] { return deallocate_reclaimed(storage.catalog.space, arenas); });
  tasks_.emplace_back("fencing", pause, [&] { return storage.fencer.run_once(); });
  tasks_.emplace_back("repairing", pause, [&] { return storage.repairer.run_once(); });
  tasks_.emplace_back("taking snapshots", pause, [&] { return take_snapshots(storage); });
  tasks_.emplace_back("checking the journal", pause, [&] { return storage.journal_checker.run_once(); });
  tasks_.emplace_back("running lifecycle rules", pause,
                      [&] { return run_lifecycle_rules(storage.lifecycle, membership); });
  tasks_.emplace_back("raising the epoch", std::min<std::chrono::milliseconds>(settings.lease, 30s),
                      [&] { return storage.epochs.run_once(); });
}

BackgroundTasks::~BackgroundTasks() {
  while (!tasks_.empty()) tasks_.pop_back();
}

void BackgroundTasks::wind_down() {
  storage_.fencer.stop();
  storage_.repairer.stop();
  storage_.snapshotter.stop();
  storage_.arenas.shortages().stop();
  sweeping_.reset();  // Writers cannot renew from now on, and the next start gives each a whole lease.
}

}  // namespace crowfly::gateway
