#pragma once

// Batches on the direct path. These throw Detour where the server gives no layouts, or none that this release can read.

#include <memory>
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

FetchedBatch fetch_batch(Context& context, const layout::BatchRequest& request, const Effort& effort);
FetchedBatch fetch_batch(Context& context, const layout::ListRequest& request, const Effort& effort);

// One object, under a lease, with no `info`. Requires that it has a layout.
SnapshotPtr snapshot_in_batch(Context& context, const BatchContents& contents, BatchLease& lease, size_t index,
                              const Effort& effort);

// The batch's lease, renewed if it must be, if that keeps the object's blocks its own at `time`.
std::optional<layout::Lease> lease_in_batch(Context& context, const BatchContents& contents, BatchLease& lease,
                                            size_t index, layout::Instant time, const Effort& effort);

}  // namespace crowfly::client
