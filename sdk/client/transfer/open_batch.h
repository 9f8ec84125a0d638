#pragma once

#include <memory>

#include "crowfly/batch.h"
#include "sdk/client/transfer/open_object.h"

namespace crowfly::client {

// What an ObjectBatch stands for.
class OpenBatch {
 public:
  // `lease` is the one that came with the layouts, if any did.
  OpenBatch(std::shared_ptr<Context> context, BatchContents contents, const layout::Lease& lease = {});

  Context& context() const { return *context_; }
  BatchLease& lease() const { return *lease_; }
  const BatchContents& contents() const { return contents_; }
  protocol::BatchEntry entry_at(size_t index) const;  // Throws Error past the end.
  std::shared_ptr<OpenObject> open(size_t index, const std::stop_token& stop);
  // When, at `since` or later, the gateway said that the key still meant this object. If it must ask, one request
  // serves all of the bucket's batches. Nothing if the object has changed, or came without a layout.
  std::optional<layout::Instant> confirmed_at(size_t index, layout::Instant since, const std::stop_token& stop);

 private:
  const std::shared_ptr<Context> context_;
  const BatchContents contents_;
  const std::shared_ptr<BatchLease> lease_;
};

struct OpenListing {
  std::shared_ptr<OpenBatch> batch;
  std::vector<std::string> common_prefixes;
  std::string next_continuation_token;
};

// See Client::list_batch.
OpenListing open_listing(const std::shared_ptr<Context>& context, const ListRequest& request);

// See ObjectBatch::read_async.
std::unique_ptr<Operation> read_objects(std::shared_ptr<OpenBatch> batch, std::span<const ObjectRead> reads,
                                        std::stop_token stop);

}  // namespace crowfly::client
