#include "sdk/client/transfer/open_object.h"

#include <fmt/core.h>

#include <algorithm>
#include <list>
#include <utility>

#include "sdk/client/direct/block_read.h"
#include "sdk/client/direct/layout_cache.h"
#include "sdk/client/s3/operations.h"
#include "sdk/client/transfer/download.h"
#include "sdk/client/transfer/merged_reads.h"

namespace crowfly::client {

namespace {

// Each may need two chunks of the engine's memory for its ragged ends.
constexpr size_t kMaxReadsInFlight = 256;
constexpr uint64_t kMaxMergedBytesInFlight = 16 << 20;
constexpr std::chrono::seconds kPlainAccessTime{1};

}  // namespace

class OpenObject::Batch : public Operation {
 public:
  // `owner` is null for a read that the object itself owns.
  Batch(OpenObject& object, std::shared_ptr<OpenObject> owner, std::vector<ReadRange> ranges,
        std::vector<Prefetched::Hit> hits, const std::stop_token& stop)
      : object_(object),
        owner_(std::move(owner)),
        context_(*object.context_),
        hits_(std::move(hits)),
        waiting_(merge_near(std::move(ranges))),
        is_direct_(object.leased_ && context_.fallbacks.try_direct(Direction::read)),
        stop_(stop),
        pass_on_stop_(stop, [this] {
          abandoned_.request_stop();
          for (const Prefetched::Hit& hit : hits_) hit.stop();
        }) {}

  ~Batch() override {
    abandoned_.request_stop();
    for (const Flight& flight : flights_) {
      if (flight.plain.valid()) context_.tasks.await(flight.plain);
    }
  }

  void start_more() {
    while (started_ < waiting_.size() && flights_.size() < kMaxReadsInFlight &&
           merged_bytes_ < kMaxMergedBytesInFlight) {
      Flight& flight = flights_.emplace_back(std::move(waiting_[started_++]));
      merged_bytes_ += flight.read.own_bytes();
      if (is_direct_) {
        flight.direct.emplace(context_, object_.leased_, flight.read.offset(), flight.read.buffer(), stop_);
      } else {
        flight.plain = start_plain({flight.read.offset(), flight.read.buffer()});
      }
    }
  }

  void finish() override {
    for (const Prefetched::Hit& hit : hits_) {
      if (hit.fill()) continue;
      throw_if_stopped(stop_);
      waiting_.emplace_back(hit.range);
    }
    for (start_more(); !flights_.empty(); flights_.pop_front(), start_more()) {
      Flight& flight = flights_.front();
      merged_bytes_ -= flight.read.own_bytes();
      try {
        land(flight);
      } catch (const FallbackNeeded& fallback) {
        if (std::exchange(is_direct_, false)) context_.fallbacks.take(Direction::read, fallback);
        waiting_[--started_] = std::move(flight.read);
      }
    }
  }

  bool is_idle() const override {
    return hits_.empty() && std::ranges::all_of(flights_, [](const Flight& flight) {
             if (flight.direct) return flight.direct->is_idle();
             return flight.plain.valid() && flight.plain.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
           });
  }

 private:
  struct Flight {
    explicit Flight(MergedRead merged) : read(std::move(merged)) {}

    MergedRead read;
    std::optional<BlockRead> direct;
    std::future<void> plain;
  };

  void land(Flight& flight) {
    if (flight.direct) {
      flight.direct->settle(flight.read.wanted_bytes());
    } else {
      context_.tasks.await(flight.plain);
      flight.plain.get();
    }
    flight.read.deliver();
  }

  std::future<void> start_plain(const ReadRange& range) {
    object_.has_read_plain_ = true;
    GetRequest request{object_.bucket_, object_.key_, range.offset, range.buffer.size()};
    request.version_id = object_.version_id_;
    request.customer_key = object_.customer_key_;
    request.stop = abandoned_.get_token();
    return context_.tasks.submit(
        [&context = context_, &info = object_.info_, request = std::move(request), buffer = range.buffer] {
          if (download_plain(context, request, info, buffer).bytes != buffer.size()) {
            throw Error(ErrorKind::protocol,
                        object_url(request.bucket, request.key) + ": the server sent too few bytes");
          }
        },
        abandoned_.get_token());
  }

  OpenObject& object_;
  const std::shared_ptr<OpenObject> owner_;
  Context& context_;
  const std::vector<Prefetched::Hit> hits_;
  std::vector<MergedRead> waiting_;
  size_t started_ = 0;
  uint64_t merged_bytes_ = 0;
  bool is_direct_;
  const std::stop_token stop_;
  std::stop_source abandoned_;
  const std::stop_callback<std::function<void()>> pass_on_stop_;
  std::list<Flight> flights_;
};

OpenObject::OpenObject(std::shared_ptr<Context> context, const ObjectRequest& request)
    : context_(std::move(context)),
      bucket_(request.bucket),
      key_(request.key),
      version_id_(request.version_id),
      customer_key_(request.customer_key) {
  check_names(bucket_, key_);
  context_->fallbacks.try_read([&] {
    leased_ = context_->layouts.resolve(request, context_->layouts.cached(bucket_, key_, version_id_), {request.stop});
    pin_.emplace(context_->layouts, leased_);
  });
  try {
    info_ = leased_ ? leased_->info : s3::head_object(context_->service, request);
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
                       LeasedLayoutPtr leased)
    : context_(std::move(context)),
      bucket_(std::move(bucket)),
      key_(std::move(key)),
      info_(std::move(info)),
      leased_(std::move(leased)) {
  if (leased_) pin_.emplace(context_->layouts, leased_);
}

Route OpenObject::route() const {
  return leased_ && !has_read_plain_ ? context_->devices.read_route(leased_->devices) : Route{};
}

size_t OpenObject::footprint() const {
  constexpr size_t kInfoBytes = 2048;
  return sizeof *this + kInfoBytes + (leased_ ? client::footprint(*leased_) : 0);
}

void OpenObject::check_within(uint64_t offset, uint64_t length) const {
  if (offset <= info_.size && length <= info_.size - offset) return;
  throw Error(ErrorKind::invalid_argument, fmt::format("{}: {} bytes at {} are not within its {}",
                                                       object_url(bucket_, key_), length, offset, info_.size));
}

std::unique_ptr<Operation> OpenObject::read(std::span<const ReadRange> ranges, const std::stop_token& stop) {
  throw_if_stopped(stop);
  for (const ReadRange& range : ranges) check_within(range.offset, range.buffer.size());
  std::vector<Prefetched::Hit> hits;
  std::vector<ReadRange> misses;
  for (const ReadRange& range : ranges) prefetched_.take(range, hits, misses);
  auto batch = std::make_unique<Batch>(*this, shared_from_this(), std::move(misses), std::move(hits), stop);
  batch->start_more();
  return batch;
}

std::unique_ptr<Operation> OpenObject::read_window(const ReadRange& range, const std::stop_token& stop) {
  auto batch = std::make_unique<Batch>(*this, nullptr, std::vector{range}, std::vector<Prefetched::Hit>(), stop);
  batch->start_more();
  return batch;
}

void OpenObject::read_ahead_of(const ReadRange& range) {
  check_within(range.offset, range.buffer.size());
  prefetched_.follow(range.offset, range.buffer.size(), info_.size);
}

uint64_t OpenObject::prefetch(uint64_t offset, uint64_t length) {
  check_within(offset, length);
  return prefetched_.add(offset, length);
}

void OpenObject::require_access(const std::stop_token& stop) {
  const layout::Instant now = context_->clock->now();
  if (leased_) {
    context_->layouts.cover_or_follow(context_->layouts.latest(leased_), now, {stop});
  } else if (now - admitted_at_.load() > kPlainAccessTime) {
    s3::head_object(context_->service, {bucket_, key_, {}, version_id_, stop, customer_key_});
    admitted_at_ = now;
  }
}

}  // namespace crowfly::client
