#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "gateway/space/arenas.h"
#include "gateway/store/mender.h"

namespace crowfly::gateway {

// Notices a device that has lost writes, as one does that comes back from an older image of its disk, and has repair
// verify all that it holds. At each new connection it reads the device's label, which shows an image that is older
// than the last epoch, and the latest writes, which show one that is only seconds old. Any thread may call it.
class RollbackDetector {
 public:
  using Channels = std::map<layout::DeviceId, std::shared_ptr<engine::Channel>>;

  RollbackDetector(Catalog& catalog, Arenas& arenas, Mender& mender, ReadLeases& leases)
      : catalog_(catalog), arenas_(arenas), mender_(mender), leases_(leases) {}

  Task<> tend();
  Task<> check(Channels channels);  // Those that have not been checked yet. One that fails to answer stays so.

 private:
  struct State {
    std::weak_ptr<engine::Channel> checked;
    bool has_been_seen = false;          // Up or down.
    bool is_away = false;                // Since it was last checked.
    std::vector<layout::BlobId> latest;  // When it went away. By its return, others' writes may have buried them.
    bool may_have_more = false;          // Writes that `latest` cannot speak for.
    // A writer that flushed before the device went may commit after its return, until its lease ends.
    layout::Instant watched_until{};
    std::set<layout::BlobId> verified;  // Meanwhile.
  };

  Task<> note_losses();
  Task<> check_one(std::shared_ptr<engine::Channel> channel, uint64_t labelled_epoch,
                   std::vector<layout::BlobId> latest, bool is_exhaustive);
  Task<> check_late_commits();
  Task<> distrust(layout::DeviceId device, std::string evidence);

  Catalog& catalog_;
  Arenas& arenas_;
  Mender& mender_;
  ReadLeases& leases_;
  std::mutex mutex_;
  std::map<layout::DeviceId, State> states_;
};

}  // namespace crowfly::gateway
