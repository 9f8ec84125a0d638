#pragma once

#include <list>
#include <mutex>

#include "sdk/client/direct/batch_leases.h"
#include "sdk/client/direct/layout_cache.h"
#include "sdk/client/lease_renewer.h"

namespace crowfly::client {

// Fetches layouts, caches them, and keeps their leases. Any thread may call it.
//
// 1. A lease is timed from before the request that granted it was sent.
// 2. A later lease proves that no block was reused meanwhile, so it covers every earlier read too.
// 3. The feed renews only layouts of its cluster and bucket whose number it reaches back to.
// 4. A superseded layout is never found by name again, and never renewed by the feed. Its row may live on as an old
//    version, and holds on it then succeed for as long as it does.
// 5. A layout is found only by the name that it was asked for by: a key, or a key and a version id.
// 6. Every renewal serves the bucket's batches too.
class LeasedLayouts {
 public:
  // Keeps a layout's lease from running out. It must not outlive the LeasedLayouts.
  class Pin {
   public:
    Pin(LeasedLayouts& owner, const LeasedLayoutPtr& leased);
    Pin(const Pin&) = delete;
    Pin& operator=(const Pin&) = delete;
    ~Pin();

   private:
    LeasedLayouts& owner_;
    std::list<LeasedLayoutPtr>::iterator entry_;
  };

  // Without `background`, leases are renewed only when the owner calls renew_due().
  LeasedLayouts(const Config& config, Service& service, Devices& devices, const Clock& clock, bool background);

  // What the name meant when it was last asked for, or null.
  LeasedLayoutPtr cached(const std::string& bucket, const std::string& key, const std::string& version_id = {});
  // What the name means, as surely as the configured consistency asks: `known`, which is from cached(), if that still
  // stands. Throws FallbackNeeded if the server gives no layout.
  LeasedLayoutPtr resolve(const ObjectRequest& request, const LeasedLayoutPtr& known, const RetryOptions& retry);
  // Asks the gateway, whatever the consistency.
  LeasedLayoutPtr fetch(const ObjectRequest& request, const LeasedLayoutPtr& known, const RetryOptions& retry);
  // This client may have changed what the key means, or any of its versions.
  void forget(const std::string& bucket, const std::string& key);

  // Returns once it is sure that none of the layout's blocks had been reused by `time`. Throws Error otherwise.
  void cover(const LeasedLayoutPtr& leased, layout::Instant time, const RetryOptions& retry);
  // Whether that is sure already. It does not block.
  bool is_covered(const LeasedLayout& leased, layout::Instant time) const { return standing(leased).lease.holds(time); }
  // As cover(), and it returns `leased`; but if repair has moved the version meanwhile, it returns where to read it
  // again.
  LeasedLayoutPtr cover_or_follow(const LeasedLayoutPtr& leased, layout::Instant time, const RetryOptions& retry);
  // Where repair has moved a superseded layout's version to, or null. Its pins go there too.
  LeasedLayoutPtr follow(const LeasedLayoutPtr& leased, const RetryOptions& retry);
  LeasedLayoutPtr latest(LeasedLayoutPtr leased) const;  // As far as it has been followed.
  // Extends the pinned layouts' leases that are due. False if nothing is pinned.
  bool renew_due(const std::stop_token& stop);

  // Follows the feed from `feed`, or from further back if a batch needs that, for all that is known of the bucket.
  Renewal renew(const std::string& bucket, const FeedScope& scope, uint64_t feed, const RetryOptions& retry);
  BatchLeases& batches() { return batches_; }

 private:
  struct Standing {
    layout::Lease lease;
    uint64_t feed;
    bool superseded;
  };

  Standing standing(const LeasedLayout& leased) const;
  void extend(LeasedLayout& leased, const RetryOptions& retry);
  void renew(LeasedLayout& leased, const RetryOptions& retry);
  Renewal follow_feed(const std::string& bucket, const FeedScope& scope, uint64_t since, const RetryOptions& retry);
  void hold(LeasedLayout& leased, const RetryOptions& retry);

  const Consistency consistency_;
  Service& service_;
  Devices& devices_;
  const Clock& clock_;
  mutable std::mutex mutex_;
  LayoutCache cache_;
  std::list<LeasedLayoutPtr> pinned_;
  BatchLeases batches_;
  LeaseRenewer renewer_;  // Last, since its thread uses the rest.
};

}  // namespace crowfly::client
