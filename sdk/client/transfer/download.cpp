#include "sdk/client/transfer/download.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <deque>

#include "crowfly/client.h"
#include "layout/plan.h"
#include "sdk/client/direct/block_read.h"
#include "sdk/client/s3/operations.h"
#include "sdk/client/transfer/gpu_read.h"
#include "sdk/engine/aligned_bytes.h"

namespace crowfly {
namespace client {
namespace {

constexpr uint64_t kWindowBytes = 4 << 20;
constexpr uint64_t kBytesInFlight = 24 << 20;
constexpr size_t kMostWindows = 8;

void check_get(const GetRequest& request) {
  check_names(request.bucket, request.key);
  if (request.length == uint64_t{0}) {
    throw Error(ErrorKind::invalid_argument, object_url(request.bucket, request.key) + ": the range is empty");
  }
}

Error too_short(const GetRequest& request, uint64_t buffer_bytes, uint64_t bytes) {
  return {ErrorKind::invalid_argument, fmt::format("{}: a buffer of {} bytes is too short for {}",
                                                   object_url(request.bucket, request.key), buffer_bytes, bytes)};
}

// Where a download's bytes go, a sink or else a buffer, and how far it has got.
class Delivery {
 public:
  Delivery(const GetRequest& request, const Sink* sink, std::span<std::byte> buffer)
      : request_(request), sink_(sink), buffer_(buffer) {}

  bool has_buffer() const { return sink_ == nullptr; }
  std::span<std::byte> buffer() const { return buffer_; }
  uint64_t done() const { return done_; }
  bool has_room_for(uint64_t bytes) const { return !has_buffer() || bytes <= buffer_.size() - done_; }

  void expect(std::optional<uint64_t> further_bytes) {
    if (!further_bytes) return;
    require_room(*further_bytes);
    total_ = done_ + *further_bytes;
  }

  // Bytes that are already in their place in the buffer are not copied.
  void deliver(std::span<const std::byte> bytes) {
    require_room(bytes.size());
    if (!has_buffer()) {
      (*sink_)(bytes);
    } else if (bytes.data() != &buffer_[done_]) {
      std::memcpy(&buffer_[done_], bytes.data(), bytes.size());
    }
    done_ += bytes.size();
    if (request_.progress) request_.progress(done_, total_);
  }

 private:
  void require_room(uint64_t bytes) const {
    if (!has_room_for(bytes)) throw too_short(request_, buffer_.size(), done_ + bytes);
  }

  const GetRequest& request_;
  const Sink* sink_;
  std::span<std::byte> buffer_;
  uint64_t done_ = 0;
  std::optional<uint64_t> total_;
};

// How many bytes a request asks of an object; nothing if its range starts past the end.
std::optional<uint64_t> length_asked(const GetRequest& request, uint64_t size) {
  if (request.offset == 0 && !request.length) return size;
  if (request.offset >= size) return std::nullopt;
  return std::min(request.length.value_or(size), size - request.offset);
}

uint64_t require_length(const GetRequest& request, uint64_t size) {
  if (const auto length = length_asked(request, size)) return *length;
  throw Error(ErrorKind::service,
              fmt::format("{}: InvalidRange: the range starts at {}, but the object has {} bytes",
                          object_url(request.bucket, request.key), request.offset, size),
              "InvalidRange", 416);
}

// Reads a range of one layout, some windows ahead of what has been delivered.
class ReadAhead {
 public:
  ReadAhead(Context& context, LeasedLayoutPtr leased, uint64_t offset, uint64_t length, Delivery& delivery,
            std::stop_token stop)
      : context_(context),
        leased_(std::move(leased)),
        pin_(context.layouts, leased_),
        delivery_(delivery),
        stop_(std::move(stop)),
        start_(offset),
        end_(offset + length),
        next_(offset) {
    fill();
  }

  void deliver_all() {
    for (; !reads_.empty(); fill()) {
      throw_if_stopped(stop_);
      reads_.front().settle();
      delivery_.deliver(reads_.front().buffer());
      bytes_in_flight_ -= reads_.front().buffer().size();
      reads_.pop_front();
      if (windows_.empty()) continue;
      windows_.push_back(std::move(windows_.front()));
      windows_.pop_front();
    }
  }

 private:
  struct Window {
    engine::AlignedBytes memory;
    uint64_t bytes = 0;
  };

  void fill() {
    while (next_ < end_) {
      const uint64_t cut =
          end_ - next_ > kWindowBytes ? layout::good_cut(leased_->reply.layout, next_, kWindowBytes) : end_;
      const uint64_t bytes = std::min(cut, end_) - next_;
      const bool is_full = bytes_in_flight_ + bytes > kBytesInFlight || reads_.size() >= kMostWindows;
      if (is_full && reads_.size() >= 2) return;
      bytes_in_flight_ += bytes;
      reads_.emplace_back(context_, leased_, next_, room(bytes), stop_);
      next_ += bytes;
    }
  }

  std::span<std::byte> room(uint64_t bytes) {
    if (delivery_.has_buffer()) return delivery_.buffer().subspan(next_ - start_, bytes);
    Window& window = reads_.size() < windows_.size() ? windows_[reads_.size()] : windows_.emplace_back();
    if (window.bytes < bytes) window = {engine::aligned_bytes(bytes), bytes};
    return {window.memory.get(), bytes};
  }

  Context& context_;
  const LeasedLayoutPtr leased_;
  const LeasedLayouts::Pin pin_;
  Delivery& delivery_;
  const std::stop_token stop_;
  const uint64_t start_;
  const uint64_t end_;
  uint64_t next_;
  uint64_t bytes_in_flight_ = 0;
  std::deque<Window> windows_;   // One for each read, in order, and then the spare ones.
  std::deque<BlockRead> reads_;  // After the windows, so that they end first.
};

// Sets `leased` as soon as the version is settled.
void read_direct(Context& context, const GetRequest& request, Delivery& delivery, LeasedLayoutPtr& leased) {
  const RetryOptions retry{request.stop};
  std::optional<ReadAhead> reads;
  // Most cached layouts still stand, so their blocks are read while the gateway is asked.
  const LeasedLayoutPtr known = context.layouts.cached(request.bucket, request.key, request.version_id);
  if (known && request.conditions.if_none_match.empty() && known->customer_key == request.customer_key) {
    const auto length = length_asked(request, known->info.size);
    if (length && delivery.has_room_for(*length)) {
      reads.emplace(context, known, request.offset, *length, delivery, request.stop);
    }
  }
  leased = context.layouts.resolve(
      {request.bucket, request.key, request.conditions, request.version_id, {}, request.customer_key}, known, retry);
  if (leased != known) reads.reset();

  const uint64_t length = require_length(request, leased->info.size);
  delivery.expect(length);
  if (!reads) reads.emplace(context, leased, request.offset, length, delivery, request.stop);
  reads->deliver_all();
}

GetResult read_plain(Context& context, const GetRequest& request, const ObjectInfo* settled, Delivery& delivery) {
  return s3::get_object(
      context.service, request, settled, [&delivery](std::optional<uint64_t> length) { delivery.expect(length); },
      [&delivery](std::span<const std::byte> bytes) { delivery.deliver(bytes); });
}

GetResult read_object(Context& context, const GetRequest& request, Delivery delivery) {
  check_get(request);
  LeasedLayoutPtr leased;
  if (context.fallbacks.try_read([&] { read_direct(context, request, delivery, leased); })) {
    return {leased->info, delivery.done(), context.devices.read_route(leased->devices)};
  }
  if (delivery.done() == 0) return read_plain(context, request, nullptr, delivery);

  GetRequest rest = request;
  rest.offset += delivery.done();
  rest.length = *length_asked(request, leased->info.size) - delivery.done();
  read_plain(context, rest, &leased->info, delivery);
  return {leased->info, delivery.done(), {}};
}

}  // namespace

GetResult download_plain(Context& context, const GetRequest& request, const ObjectInfo& settled,
                         std::span<std::byte> buffer) {
  Delivery delivery(request, nullptr, buffer);
  return read_plain(context, request, &settled, delivery);
}

}  // namespace client

GetResult Client::get_object(const GetRequest& request, std::span<std::byte> buffer) const {
  return client::read_object(*context_, request, client::Delivery(request, nullptr, buffer));
}

GetResult Client::get_object(const GetRequest& request, const Sink& sink) const {
  return client::read_object(*context_, request, client::Delivery(request, &sink, {}));
}

GetResult Client::get_object(const GetRequest& request, GpuSpan buffer) const {
  client::check_get(request);
  const ObjectRequest name{request.bucket,     request.key,  request.conditions,
                           request.version_id, request.stop, request.customer_key};
  const auto object = std::make_shared<client::OpenObject>(context_, name);
  const uint64_t length = client::require_length(request, object->info().size);
  if (length > buffer.size) throw client::too_short(request, buffer.size, length);
  const GpuReadRange range{request.offset, GpuSpan(buffer.data, length, buffer.stream)};
  client::read_to_gpu(*object, {&range, 1}, request.stop, request.progress);
  return {object->info(), length, object->route()};
}

}  // namespace crowfly
