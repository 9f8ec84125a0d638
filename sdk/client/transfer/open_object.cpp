#include "sdk/client/transfer/open_object.h"

#include <fmt/core.h>

#include <deque>
#include <utility>

#include "sdk/client/direct/block_read.h"
#include "sdk/client/s3/operations.h"
#include "sdk/client/transfer/download.h"

namespace crowfly::client {

namespace {

// Each may need two chunks of the engine's memory for its ragged ends.
constexpr size_t kMaxRangesInFlight = 256;

}  // namespace

class OpenObject::Batch : public Operation {
 public:
  Batch(std::shared_ptr<OpenObject> object, std::span<const ReadRange> ranges, bool direct, const std::stop_token& stop)
      : object_(std::move(object)),
        context_(*object_->context_),
        waiting_(ranges.begin(), ranges.end()),
        is_direct_(direct),
        stop_(stop),
        pass_on_stop_(stop, [this] { abandoned_.request_stop(); }) {}

  ~Batch() override {
    abandoned_.request_stop();
    for (const std::future<void>& read : plain_) {
      if (read.valid()) context_.tasks.await(read);
    }
  }

  void start_more() {
    for (; !waiting_.empty() && direct_.size() + plain_.size() < kMaxRangesInFlight; waiting_.pop_front()) {
      const ReadRange& range = waiting_.front();
      if (range.buffer.empty()) continue;
      if (is_direct_) {
        direct_.emplace_back(context_, object_->snapshot_, range.offset, range.buffer, stop_);
      } else {
        start_plain(range);
      }
    }
  }

  void finish() override {
    for (; !direct_.empty(); direct_.pop_front(), start_more()) {
      BlockRead& read = direct_.front();
      try {
        read.settle();
      } catch (const Detour& detour) {
        if (std::exchange(is_direct_, false)) context_.fallbacks.take(Direction::read, detour);
        start_plain({read.offset(), read.buffer()});
      }
    }
    for (; !plain_.empty(); plain_.pop_front(), start_more()) {
      context_.tasks.await(plain_.front());
      plain_.front().get();
    }
  }

 private:
  void start_plain(const ReadRange& range) {
    GetRequest request{object_->bucket_, object_->key_, range.offset, range.buffer.size()};
    request.version_id = object_->version_id_;
    request.stop = abandoned_.get_token();
    std::future<void>& read = plain_.emplace_back();
    read = context_.tasks.submit(
        [&context = context_, &info = object_->info_, request = std::move(request), buffer = range.buffer] {
          if (download_plain(context, request, info, buffer).bytes != buffer.size()) {
            throw Error(ErrorKind::protocol,
                        object_url(request.bucket, request.key) + ": the server sent too few bytes");
          }
        },
        abandoned_.get_token());
  }

  const std::shared_ptr<OpenObject> object_;
  Context& context_;
  std::deque<ReadRange> waiting_;
  bool is_direct_;
  const std::stop_token stop_;
  std::stop_source abandoned_;
  const std::stop_callback<std::function<void()>> pass_on_stop_;
  std::deque<BlockRead> direct_;
  std::deque<std::future<void>> plain_;
};

OpenObject::OpenObject(std::shared_ptr<Context> context, const ObjectRequest& request)
    : context_(std::move(context)), bucket_(request.bucket), key_(request.key), version_id_(request.version_id) {
  check_names(bucket_, key_);
  if (context_->fallbacks.try_direct(Direction::read)) {
    try {
      snapshot_ =
          context_->snapshots.resolve(request, context_->snapshots.cached(bucket_, key_, version_id_), {request.stop});
      pin_.emplace(context_->snapshots, snapshot_);
    } catch (const Detour& detour) {
      context_->fallbacks.take(Direction::read, detour);
    }
  }
  try {
    info_ = snapshot_ ? snapshot_->info : s3::head_object(context_->service, request);
  } catch (const Error& error) {
    // The same code on both paths, though a HEAD's refusal names none.
    if (error.code() != "NotFound") throw;
    const auto [code, missing] =
        version_id_.empty() ? std::pair("NoSuchKey", "key") : std::pair("NoSuchVersion", "version");
    throw Error(ErrorKind::service,
                fmt::format("{}: {}: there is no such {}, or no such bucket", object_url(bucket_, key_), code, missing),
                code, error.http_status());
  }
}

OpenObject::OpenObject(std::shared_ptr<Context> context, std::string bucket, std::string key, ObjectInfo info,
                       SnapshotPtr snapshot)
    : context_(std::move(context)),
      bucket_(std::move(bucket)),
      key_(std::move(key)),
      info_(std::move(info)),
      snapshot_(std::move(snapshot)) {
  if (snapshot_) pin_.emplace(context_->snapshots, snapshot_);
}

std::unique_ptr<Operation> OpenObject::read(std::span<const ReadRange> ranges, const std::stop_token& stop) {
  throw_if_stopped(stop);
  for (const ReadRange& range : ranges) {
    if (range.offset > info_.size || range.buffer.size() > info_.size - range.offset) {
      throw Error(ErrorKind::invalid_argument,
                  fmt::format("{}: {} bytes at {} are not within its {}", object_url(bucket_, key_),
                              range.buffer.size(), range.offset, info_.size));
    }
  }
  const bool direct = snapshot_ && context_->fallbacks.try_direct(Direction::read);
  auto batch = std::make_unique<Batch>(shared_from_this(), ranges, direct, stop);
  batch->start_more();
  return batch;
}

}  // namespace crowfly::client
