#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "protocol/data/batch.h"
#include "sdk/client/direct/renewal.h"

namespace crowfly::client {

// What a batch is made of. It never changes.
struct BatchContents {
  std::string bucket;
  FeedScope scope;    // These two mean nothing
  uint64_t feed = 0;  // unless some object has a layout.
  protocol::PackedObjects objects;
};

std::string save_batch(const BatchContents& contents);
BatchContents parse_saved_batch(std::string_view saved);  // Throws Error.

// One lease for all the layouts of a batch. Only the BatchLeases that made it may look inside.
struct BatchLease;

// Keeps batches' leases, and makes no requests. Any thread may call it.
//
// 1. A batch's lease and feed number are good for each of its objects that is not marked as changed.
// 2. A mark is never taken off.
// 3. The feed never renews a batch that it dropped. A confirmation does, having marked what differs.
class BatchLeases {
 public:
  struct Standing {
    layout::Lease lease;
    uint64_t feed = 0;
    bool dropped = false;
    bool changed = false;  // The one object.
  };

  // One thread at a time revives a bucket's batches, since its renewal serves those that wait too.
  class RenewalLock {
   public:
    RenewalLock(BatchLeases& owner, const std::string& bucket,
                const std::stop_token& stop);  // Waits. Throws on a stop.
    RenewalLock(const RenewalLock&) = delete;
    RenewalLock& operator=(const RenewalLock&) = delete;
    ~RenewalLock();

   private:
    BatchLeases& owner_;
    std::set<std::string>::iterator entry_;
  };

  // Renewals serve the result for as long as it lives.
  std::shared_ptr<BatchLease> add(const BatchContents& contents, const layout::Lease& lease);
  Standing standing(const BatchLease& batch, size_t index) const;

  // How far back a renewal must reach to serve `feed` and every batch of the bucket.
  uint64_t oldest_feed(const FeedScope& scope, uint64_t feed) const;
  void apply(const Renewal& renewal);
  // The gateway has said what each of the batch's keys means now.
  void confirm(BatchLease& batch, const std::vector<bool>& differs, const layout::Lease& lease, uint64_t feed);

 private:
  mutable std::mutex mutex_;
  std::vector<std::weak_ptr<BatchLease>> batches_;
  std::set<std::string> reviving_;
  std::condition_variable_any renewal_ended_;
};

}  // namespace crowfly::client
