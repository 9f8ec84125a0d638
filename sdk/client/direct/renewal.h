#pragma once

#include <algorithm>
#include <cstdint>

#include "layout/lease.h"
#include "protocol/data/messages.h"

namespace crowfly::client {

// A bucket as the feed knows it. Rows and buckets are numbered afresh in each cluster.
struct FeedScope {
  layout::ClusterId cluster;
  layout::BucketId bucket_id{};

  bool operator==(const FeedScope&) const = default;
};

// What the gateway answered to "what changed since?", and what that means for a layout with some feed number.
struct Renewal {
  FeedScope scope;
  uint64_t since = 0;
  layout::Instant asked_at{};
  protocol::RenewReply reply;  // With `changed` sorted.

  // After a drop, the feed may still reach back to layouts that were fetched later.
  bool drops(uint64_t feed) const { return reply.cluster.id != scope.cluster || (reply.drop && feed <= since); }
  // Unless its row changed.
  bool renews(uint64_t feed) const {
    return reply.cluster.id == scope.cluster && !reply.drop && since <= feed && feed <= reply.feed;
  }
  bool changed(layout::RowId row) const { return std::ranges::binary_search(reply.changed, row); }
  layout::Lease lease() const { return {asked_at, reply.lease}; }
};

// Gives a layout or a batch the lease and the feed number, unless it has later ones.
void grant(auto& holder, const layout::Lease& lease, uint64_t feed) {
  if (lease.asked_at + lease.duration > holder.lease.asked_at + holder.lease.duration) holder.lease = lease;
  holder.feed = std::max(holder.feed, feed);
}

}  // namespace crowfly::client
