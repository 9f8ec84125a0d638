#pragma once

#include <memory>
#include <optional>
#include <span>

#include "crowfly/streams.h"
#include "sdk/client/context.h"
#include "sdk/client/transfer/operation.h"
#include "sdk/client/transfer/prefetched.h"

namespace crowfly::client {

// What a Reader stands for.
class OpenObject : public std::enable_shared_from_this<OpenObject> {
 public:
  OpenObject(std::shared_ptr<Context> context, const ObjectRequest& request);
  // Of the version that `info` describes, with no request. Without a layout it reads by plain S3.
  OpenObject(std::shared_ptr<Context> context, std::string bucket, std::string key, ObjectInfo info,
             LeasedLayoutPtr leased);

  const ObjectInfo& info() const { return info_; }
  Context& context() const { return *context_; }
  Route route() const;  // Direct only if every read so far has been.
  void check_within(uint64_t offset, uint64_t length) const;
  size_t footprint() const;  // About how much memory it takes, with its layout.
  std::unique_ptr<Operation> read(std::span<const ReadRange> ranges, const std::stop_token& stop);
  void read_ahead_of(const ReadRange& range);
  uint64_t prefetch(uint64_t offset, uint64_t length);
  // For a caller that serves bytes which it read earlier: throws Error if the key lost its right to them a lease ago.
  void require_access(const std::stop_token& stop);

 private:
  class Batch;

  std::unique_ptr<Operation> read_window(const ReadRange& range, const std::stop_token& stop);

  const std::shared_ptr<Context> context_;
  const std::string bucket_;
  const std::string key_;
  const std::string version_id_;  // As the caller gave it.
  const std::string customer_key_;
  ObjectInfo info_;
  LeasedLayoutPtr leased_;  // Null on plain S3.
  std::optional<LeasedLayouts::Pin> pin_;
  std::atomic<layout::Instant> admitted_at_{context_->clock->now()};  // On plain S3, which has no leases.
  std::atomic<bool> has_read_plain_ = false;
  // Last, since its reads use the rest.
  Prefetched prefetched_{context_->prefetch_room, std::bind_front(&OpenObject::read_window, this)};
};

}  // namespace crowfly::client
