#include "sdk/client/direct/blob_upload.h"

#include <algorithm>

#include "sdk/client/direct/protocol.h"
#include "sdk/client/s3/fields.h"

namespace crowfly::client {
namespace {

// Every write but the last is whole units, and so whole chunks whatever their size.
constexpr uint64_t kUnitBytes = layout::kStripeUnitBytes;
constexpr uint64_t kMaxWriteBytes = 4 << 20;
constexpr uint64_t kMaxBytesInFlight = 32 << 20;
constexpr uint64_t kLeastStepBytes = 32 << 20;
constexpr std::chrono::milliseconds kStopCheckInterval{50};

bool is_full(const Error& error) { return error.code() == "InsufficientStorage"; }

template <class Start>
std::future<void> as_future(const Start& start) {
  const auto promise = std::make_shared<std::promise<void>>();
  std::future<void> future = promise->get_future();
  start([promise](const std::exception_ptr& error) { error ? promise->set_exception(error) : promise->set_value(); });
  return future;
}

Headers as_for_put(Headers headers, const layout::CommitReply& stored, const layout::Checksum& checksum,
                   bool is_whole) {
  headers.erase("content-type");
  headers.erase("cache-control");
  headers["content-length"] = "0";
  headers["etag"] = stored.etag;
  headers[std::string(layout::header_name(checksum.algorithm))] = layout::to_base64(checksum.digest);
  if (is_whole) headers["x-amz-checksum-type"] = "FULL_OBJECT";
  if (!stored.version_id.empty()) headers[std::string(kVersionHeader)] = stored.version_id;
  return headers;
}

}  // namespace

BlobUpload::BlobUpload(Context& context, const PutRequest& request, PartOf part)
    : context_(context),
      request_(request),
      part_(std::move(part)),
      effort_{request.stop},
      subject_(object_url(request.bucket, request.key)),
      writer_(request.stop) {}

std::unique_ptr<BlobUpload> BlobUpload::open(Context& context, const PutRequest& request, const PartOf& part) {
  context.devices.list({request.stop});
  // Apart from construction, so that the destructor releases a reservation whose devices cannot be reached.
  std::unique_ptr<BlobUpload> upload(new BlobUpload(context, request, part));
  try {
    upload->reserve(std::min(kLeastStepBytes, request.size.value_or(kLeastStepBytes)));
  } catch (const Error& error) {
    if (request.size || !is_full(error)) throw;
    upload->reserve(kUnitBytes);
  }
  return upload;
}

BlobUpload::~BlobUpload() {
  for (const Write& write : in_flight_) {
    if (write.done.valid()) write.done.wait();
  }
  if (reservation_ && !committed_) reservation_->release(writer_.devices_in_doubt(), effort_.stop);
}

void BlobUpload::reserve(uint64_t bytes) {
  layout::Grant grant;
  std::tie(reservation_, grant) =
      context_.reservations.reserve({request_.bucket, request_.key, part_.upload_id, part_.part_number, bytes,
                                     request_.size.value_or(0), /*writes_parity=*/true},
                                    effort_);
  adopt(std::move(grant));
}

// A writer that is killed has all that it reserved quarantined, so it reserves in steps even when it knows the size.
// Steps grow with the blob, which keeps its shards few. In a pool that is nearly full they shrink to what is needed.
void BlobUpload::grow(uint64_t needed) try {
  const uint64_t capacity = writer_.capacity();
  if (capacity + needed > context_.max_blob_bytes) {
    throw Error(ErrorKind::invalid_argument, subject_ + ": a stream of over 1 TiB must state its size");
  }
  const uint64_t end = std::max(capacity + needed, request_.size.value_or(context_.max_blob_bytes));
  const uint64_t step =
      std::clamp(layout::round_up(std::max(kLeastStepBytes, capacity / 4), kUnitBytes), needed, end - capacity);
  try {
    adopt(reservation_->grow(capacity, step, effort_));
  } catch (const Error& error) {
    if (!is_full(error)) throw;
    adopt(reservation_->grow(capacity, needed, effort_));
  }
  if (writer_.capacity() < capacity + needed) {
    throw Error(ErrorKind::protocol, subject_ + ": the gateway granted too little space");
  }
} catch (const Detour& detour) {
  throw Error(ErrorKind::device, subject_ + ": " + detour.what());
}

void BlobUpload::adopt(layout::Grant grant) {
  DeviceSet named;
  add_devices(named, grant.segments);
  context_.devices.observe(grant.cluster, named, effort_);
  std::erase_if(named, [this](layout::DeviceId device) { return devices_.contains(device); });
  if (!named.empty()) connect(named);

  for (layout::Segment& segment : grant.segments) {
    if (segment.offset != writer_.capacity() || segment.offset % segment.chunk_bytes != 0 ||
        segment.bytes % segment.chunk_bytes != 0) {
      throw Error(ErrorKind::protocol, subject_ + ": the gateway's grant is not whole chunks that follow on");
    }
    std::vector<std::shared_ptr<engine::Channel>> channels;
    channels.reserve(segment.shards.size());
    for (const layout::Shard& shard : segment.shards) channels.push_back(reservation_->channel(shard.extent.device));
    writer_.add_segment(std::move(segment), std::move(channels));
  }
}

void BlobUpload::connect(const DeviceSet& devices) {
  using Opened = std::shared_ptr<engine::Channel>;
  std::vector<std::future<Opened>> openings;
  for (const layout::DeviceId device : devices) {
    const auto promise = std::make_shared<std::promise<Opened>>();
    openings.push_back(promise->get_future());
    context_.devices.engine().open_channel(device, [promise](Opened channel, const std::exception_ptr& error) {
      error ? promise->set_exception(error) : promise->set_value(std::move(channel));
    });
  }
  std::vector<Opened> channels;
  std::optional<Detour> detour;
  for (std::future<Opened>& opening : openings) {
    while (opening.wait_for(kStopCheckInterval) != std::future_status::ready) throw_if_stopped(effort_.stop);
    try {
      channels.push_back(opening.get());
    } catch (const engine::Error& error) {
      detour.emplace(Detour::Reason::no_fabric, error.what());
    }
  }
  if (detour) throw Detour(*detour);
  reservation_->record(channels, effort_);
  devices_.insert(devices.begin(), devices.end());
}

void BlobUpload::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const bool ends_blob = request_.size == sent_ + bytes.size();
    size_t count = std::min(kMaxWriteBytes, ends_blob ? bytes.size() : bytes.size() / kUnitBytes * kUnitBytes);
    if (tail_.empty() && count > 0) {
      send(bytes.first(count));
    } else {
      count = std::min(bytes.size(), kUnitBytes - tail_.size());
      tail_.insert(tail_.end(), bytes.begin(), bytes.begin() + count);
      if (tail_.size() == kUnitBytes) send_tail();
    }
    bytes = bytes.subspan(count);
  }
}

void BlobUpload::send_tail() {
  const std::span<const std::byte> bytes = tail_;
  send(bytes, std::exchange(tail_, {}));
}

void BlobUpload::send(std::span<const std::byte> bytes, std::vector<std::byte> copy) {
  const uint64_t end = sent_ + bytes.size();
  while (!in_flight_.empty() && end - in_flight_.front().offset > kMaxBytesInFlight) await_oldest();
  if (end > writer_.capacity()) grow(end - writer_.capacity());
  throw_if_stopped(effort_.stop);
  reservation_->require_lease(effort_);
  Write& write = in_flight_.emplace_back(Write{sent_, std::move(copy)});
  write.done = as_future([&](engine::Done done) { writer_.write(sent_, bytes, std::move(done)); });
  sent_ = end;
}

void BlobUpload::await(std::future<void> done) try { done.get(); } catch (const engine::Error& error) {
  throw_if_stopped(effort_.stop);
  // A lease that ran out closes the channels, and is then the cause.
  reservation_->require_lease(effort_);
  const std::string message = subject_ + ": " + error.what();
  if (error.fault() == engine::Fault::out_of_bounds) throw Error(ErrorKind::protocol, message);
  throw Error(ErrorKind::device, message, error.fault() == engine::Fault::no_space ? "InsufficientStorage" : "");
}

void BlobUpload::await_oldest() {
  await(std::move(in_flight_.front().done));
  in_flight_.pop_front();
}

uint64_t BlobUpload::released(uint64_t wanted) {
  while (!in_flight_.empty()) {
    const Write& oldest = in_flight_.front();
    const bool is_done = oldest.done.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    if (!is_done && oldest.offset >= wanted) return oldest.offset;
    // Waiting for a copy would make a caller's small writes go one at a time.
    if (!is_done && std::ranges::all_of(in_flight_, [](const Write& write) { return !write.copy.empty(); })) break;
    await_oldest();
  }
  return sent_ + tail_.size();
}

PutResult BlobUpload::commit() {
  if (!tail_.empty()) send_tail();
  while (!in_flight_.empty()) await_oldest();
  reservation_->require_lease(effort_);
  await(as_future([this](engine::Done done) { writer_.finish(sent_, std::move(done)); }));
  reservation_->end_writes({});

  if (!checksum_) checksum_ = layout::Checksum::of_crc(layout::Algorithm::crc32c, writer_.crc32c());
  layout::CommitRequest message{reservation_->blob(), writer_.segments(), *checksum_};
  add_headers(message.headers, request_);
  HttpReply reply = post_for_reply(context_.service, "commit", message, subject_, effort_, Effect::change);
  committed_ = true;
  context_.journal.direct_write_bytes += sent_;
  const auto stored = decode_reply<layout::CommitReply>(reply.body);
  Headers headers = as_for_put(std::move(reply.headers), stored, *checksum_, part_.upload_id.empty());
  return {stored.etag, sent_, context_.devices.route(devices_), stored.version_id, std::move(headers)};
}

Part BlobUpload::commit_part(std::optional<layout::Checksum> checksum) {
  checksum_ = std::move(checksum);
  PutResult result = commit();
  const bool is_crc32c = checksum_->algorithm == layout::Algorithm::crc32c;
  return {part_.part_number, std::move(result.etag), is_crc32c ? layout::to_base64(checksum_->digest) : "",
          std::move(result.route), std::move(result.headers)};
}

}  // namespace crowfly::client
