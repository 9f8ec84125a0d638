#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "gateway/repair/blob_repairer.h"
#include "gateway/space/arenas.h"

namespace crowfly::gateway {

// Notices a device that has lost writes, as one does that comes back from an older image of its disk, and has repair
// verify all that it holds. Its label shows an image that is older than the last epoch, and its latest writes one that
// is only seconds old. Both are read at each new connection, and a sample of recent writes again and again.
class RollbackDetector {
 public:
  using Channels = std::map<layout::DeviceId, std::shared_ptr<engine::Channel>>;
  using Devices = std::set<layout::DeviceId>;

  RollbackDetector(Catalog& catalog, Arenas& arenas, BlobRepairer& blob_repairer, ReadLeases& leases)
      : catalog_(catalog), arenas_(arenas), blob_repairer_(blob_repairer), leases_(leases) {}

  Task<> run_once();

  // Any thread may call these two. The first is ready once the channels have been checked, or after a few seconds, and
  // gives those that have not. The second keeps that deadline, while run_once() may be waiting for a device.
  Future<Devices> await_checks(Channels channels);
  void release_waiters();

 private:
  struct State {
    bool has_been_seen = false;  // Up or down.
    bool is_away = false;        // Since it was last checked.
    bool may_have_more = false;  // Writes that the sample cannot speak for.
    // Its latest writes, each with when it was first seen. By its return, others' writes may have buried them.
    std::map<layout::BlobId, layout::Instant> sample;
    std::map<layout::BlobId, layout::Instant> reported;  // The last sample that it lacked some of.
    std::optional<layout::Instant> due_at;               // When the sample is next read.
    layout::Instant written_at{};                        // When it last grew.
    // A writer that flushed before the device went may commit after its return, until its lease ends.
    layout::Instant watched_until{};
  };
  struct Waiter {
    Channels channels;
    layout::Instant until;
    Future<Devices>::Promise promise;
  };

  Task<> note_losses();
  Task<> check_new(Channels channels);
  Task<> check_connection(std::shared_ptr<engine::Channel> channel, uint64_t labelled_epoch, bool is_exhaustive);
  Task<> take_sample(Devices devices);
  Task<> read_sample_again(layout::DeviceId device);
  // Nothing if none of it is left to read. Throws engine::Error if the device is away.
  Task<std::optional<bool>> holds_sample(layout::DeviceId device);
  bool add_to_sample(layout::DeviceId device, const LatestBlobs& latest);  // True if any is new.
  Task<> distrust(layout::DeviceId device, std::string evidence);
  Devices unchecked(const Channels& channels);  // Requires the mutex.

  Catalog& catalog_;
  Arenas& arenas_;
  BlobRepairer& blob_repairer_;
  ReadLeases& leases_;
  std::map<layout::DeviceId, State> states_;
  std::optional<uint64_t> changes_;  // The catalog's count, at the last sample.
  layout::Instant sample_at_{};

  std::mutex mutex_;
  std::map<layout::DeviceId, std::weak_ptr<engine::Channel>> checked_;
  std::vector<Waiter> waiters_;
};

}  // namespace crowfly::gateway
