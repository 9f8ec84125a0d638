#include "sdk/client/transfer/open_batch.h"

#include <fmt/core.h>

#include "sdk/client/direct/batch_layouts.h"

namespace crowfly::client {

OpenBatch::OpenBatch(std::shared_ptr<Context> context, BatchContents contents, const layout::Lease& lease)
    : context_(std::move(context)),
      contents_(std::move(contents)),
      lease_(context_->layouts.batches().add(contents_, lease)) {}

protocol::BatchEntry OpenBatch::entry_at(size_t index) const {
  if (index >= contents_.objects.size()) {
    throw Error(ErrorKind::invalid_argument, fmt::format("s3://{}: a batch of {} objects has no index {}",
                                                         contents_.bucket, contents_.objects.size(), index));
  }
  return contents_.objects[index];
}

std::shared_ptr<OpenObject> OpenBatch::open(size_t index, const std::stop_token& stop) {
  throw_if_stopped(stop);
  const protocol::BatchEntry entry = entry_at(index);
  std::string key(entry.key);
  if (entry.etag.empty()) {
    throw Error(ErrorKind::service,
                object_url(contents_.bucket, key) + ": NoSuchKey: there was no such key when the batch was made",
                "NoSuchKey", 404);
  }
  ObjectInfo info{.size = entry.size, .etag = std::string(entry.etag), .last_modified = Time(entry.modified_at)};
  info.version_id = entry.version_id;

  LeasedLayoutPtr leased;
  context_->fallbacks.try_read([&] {
    if (entry.pieces.empty()) {
      const ObjectRequest request{contents_.bucket, key, Conditions{.if_match = info.etag}, info.version_id, stop};
      leased = context_->layouts.fetch(request, context_->layouts.cached(request.bucket, key, info.version_id), {stop});
    } else {
      leased = leased_in_batch(*context_, contents_, *lease_, index, {stop});
    }
  });
  return std::make_shared<OpenObject>(context_, contents_.bucket, std::move(key), std::move(info), std::move(leased));
}

std::optional<layout::Instant> OpenBatch::confirmed_at(size_t index, layout::Instant since,
                                                       const std::stop_token& stop) try {
  if (entry_at(index).pieces.empty()) return std::nullopt;
  const auto lease = lease_in_batch(*context_, contents_, *lease_, index, context_->clock->now(), {stop}, since);
  return lease && lease->asked_at >= since ? std::optional(lease->asked_at) : std::nullopt;
} catch (const FallbackNeeded&) {
  return std::nullopt;
}

}  // namespace crowfly::client
