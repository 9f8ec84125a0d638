#pragma once

// Batches on the direct path. These throw FallbackNeeded where the server gives no layouts, or none that this release
// can read.

#include <string>
#include <vector>

#include "sdk/client/context.h"

namespace crowfly::client {

struct FetchedBatch {
  BatchContents contents;
  layout::Lease lease;
  std::vector<std::string> common_prefixes;
  std::string next_continuation_token;
};

FetchedBatch fetch_batch(Context& context, const protocol::BatchRequest& request, const RetryOptions& retry);
FetchedBatch fetch_batch(Context& context, const protocol::ListRequest& request, const RetryOptions& retry);

// One object, under a lease, with no `info`. Requires that it has a layout.
LeasedLayoutPtr leased_in_batch(Context& context, const BatchContents& contents, BatchLease& lease, size_t index,
                                const RetryOptions& retry);

// The batch's lease, renewed if it must be, if that keeps the object's blocks its own at `time`. It is also renewed
// if it was asked for before `since`.
std::optional<layout::Lease> lease_in_batch(Context& context, const BatchContents& contents, BatchLease& lease,
                                            size_t index, layout::Instant time, const RetryOptions& retry,
                                            layout::Instant since = {});

}  // namespace crowfly::client
