#pragma once

#include <list>
#include <mutex>

#include "sdk/client/direct/batch_leases.h"
#include "sdk/client/direct/layout_cache.h"
#include "sdk/client/keeper.h"

namespace crowfly::client {

// Fetches layouts, caches them, and keeps their leases. Any thread may call it.
//
// 1. A lease is timed from before the request that granted it was sent.
// 2. A later lease proves that no block was reused meanwhile, so it covers every earlier read too.
// 3. The feed renews only snapshots of its cluster and bucket whose number it reaches back to.
// 4. A superseded snapshot is never found by name again, and never renewed by the feed. Its row may live on as an old
//    version, and holds on it then succeed for as long as it does.
// 5. A snapshot is found only by the name that it was asked for by: a key, or a key and a version id.
// 6. Every renewal serves the bucket's batches too.
class Snapshots {
 public:
  // Keeps a snapshot's lease from running out. It must not outlive the Snapshots.
  class Pin {
   public:
    Pin(Snapshots& owner, const SnapshotPtr& snapshot);
    Pin(const Pin&) = delete;
    Pin& operator=(const Pin&) = delete;
    ~Pin();

   private:
    Snapshots& owner_;
    std::list<SnapshotPtr>::iterator entry_;
  };

  // Without `background`, leases are tended only when the owner calls tend().
  Snapshots(const Config& config, Service& service, Devices& devices, const Clock& clock, bool background);

  // What the name meant when it was last asked for, or null.
  SnapshotPtr cached(const std::string& bucket, const std::string& key, const std::string& version_id = {});
  // What the name means, as surely as the configured consistency asks: `known`, which is from cached(), if that still
  // stands. Throws Detour if the server gives no layout.
  SnapshotPtr resolve(const ObjectRequest& request, const SnapshotPtr& known, const Effort& effort);
  // Asks the gateway, whatever the consistency.
  SnapshotPtr fetch(const ObjectRequest& request, const SnapshotPtr& known, const Effort& effort);
  // This client may have changed what the key means, or any of its versions.
  void forget(const std::string& bucket, const std::string& key);

  // Returns once it is sure that none of the snapshot's blocks had been reused by `time`. Throws Error otherwise.
  void cover(const SnapshotPtr& snapshot, layout::Instant time, const Effort& effort);
  // The same, and it returns `snapshot`; but if repair has moved the version meanwhile, it returns where to read it
  // again.
  SnapshotPtr cover_or_follow(const SnapshotPtr& snapshot, layout::Instant time, const Effort& effort);
  // Where repair has moved a superseded snapshot's version to, or null. Its pins go there too.
  SnapshotPtr follow(const SnapshotPtr& snapshot, const Effort& effort);
  SnapshotPtr latest(SnapshotPtr snapshot) const;  // As far as it has been followed.
  // Extends the pinned snapshots' leases that are due. False if nothing is pinned.
  bool tend(const std::stop_token& stop);

  // Follows the feed from `feed`, or from further back if a batch needs that, for all that is known of the bucket.
  Renewal renew(const std::string& bucket, const FeedScope& scope, uint64_t feed, const Effort& effort);
  BatchLeases& batches() { return batches_; }

 private:
  struct Standing {
    layout::Lease lease;
    uint64_t feed;
    bool superseded;
  };

  Standing standing(const Snapshot& snapshot) const;
  void extend(Snapshot& snapshot, const Effort& effort);
  void renew(Snapshot& snapshot, const Effort& effort);
  Renewal follow_feed(const std::string& bucket, const FeedScope& scope, uint64_t since, const Effort& effort);
  void hold(Snapshot& snapshot, const Effort& effort);

  const Consistency consistency_;
  Service& service_;
  Devices& devices_;
  const Clock& clock_;
  mutable std::mutex mutex_;
  LayoutCache cache_;
  std::list<SnapshotPtr> pinned_;
  BatchLeases batches_;
  Keeper keeper_;  // Last, since its thread uses the rest.
};

}  // namespace crowfly::client
