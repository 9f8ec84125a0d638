#pragma once

#include <memory>
#include <optional>
#include <span>

#include "crowfly/streams.h"
#include "sdk/client/context.h"
#include "sdk/client/transfer/operation.h"

namespace crowfly::client {

// What a Reader stands for.
class OpenObject : public std::enable_shared_from_this<OpenObject> {
 public:
  OpenObject(std::shared_ptr<Context> context, const ObjectRequest& request);
  // Of the version that `info` describes, with no request. Without a snapshot it reads by plain S3.
  OpenObject(std::shared_ptr<Context> context, std::string bucket, std::string key, ObjectInfo info,
             SnapshotPtr snapshot);

  const ObjectInfo& info() const { return info_; }
  std::unique_ptr<Operation> read(std::span<const ReadRange> ranges, const std::stop_token& stop);

 private:
  class Batch;

  const std::shared_ptr<Context> context_;
  const std::string bucket_;
  const std::string key_;
  const std::string version_id_;  // As the caller gave it.
  ObjectInfo info_;
  SnapshotPtr snapshot_;  // Null on plain S3.
  std::optional<Snapshots::Pin> pin_;
};

}  // namespace crowfly::client
