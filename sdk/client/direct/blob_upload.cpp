#include "sdk/client/direct/blob_upload.h"

#include <algorithm>
#include <utility>

#include "sdk/client/direct/protocol.h"
#include "sdk/client/s3/fields.h"

namespace crowfly::client {
namespace {

// Every write but the last is whole units, and so whole chunks whatever their size.
constexpr uint64_t kUnitBytes = layout::kStripeUnitBytes;
constexpr uint64_t kMaxWriteBytes = 4 << 20;
constexpr uint64_t kMaxBytesInFlight = 32 << 20;
constexpr uint64_t kLeastStepBytes = 32 << 20;

}  // namespace

BlobUpload::BlobUpload(Context& context, const PutRequest& request, PartOf part)
    : context_(context),
      request_(request),
      part_(std::move(part)),
      retry_{request.stop},
      subject_(object_url(request.bucket, request.key)),
      space_(std::make_unique<ReservedSpace>(context, subject_, request.stop)) {}

std::unique_ptr<BlobUpload> BlobUpload::open(Context& context, const PutRequest& request, const PartOf& part) {
  context.devices.list({request.stop});
  // Apart from construction, so that the destructor releases a reservation whose devices cannot be reached.
  std::unique_ptr<BlobUpload> upload(new BlobUpload(context, request, part));
  upload->reserve_first_step();
  return upload;
}

std::unique_ptr<BlobUpload> BlobUpload::open_relayed(Context& context, const PutRequest& request, const PartOf& part,
                                                     Headers headers) {
  context.devices.list({request.stop, 1});
  std::unique_ptr<BlobUpload> upload(new BlobUpload(context, request, part));
  upload->relayed_headers_ = std::move(headers);
  upload->reserve(std::min(kLeastStepBytes, *request.size), Need::optional, 1);
  return upload;
}

BlobUpload::~BlobUpload() { await_all(); }

void BlobUpload::await_all() const {
  for (const Write& write : in_flight_) {
    if (write.done.valid()) write.done.wait();
  }
}

void BlobUpload::reserve_first_step() {
  if (request_.size) return reserve(std::min(kLeastStepBytes, *request_.size), Need::required);
  try {
    reserve(kLeastStepBytes, Need::optional);
  } catch (const Error& error) {
    if (!is_full(error)) throw;
    reserve(1, Need::required);
  }
}

void BlobUpload::reserve(uint64_t bytes, Need need, unsigned attempts) {
  protocol::ReserveRequest message{
      request_.bucket,           request_.key,           part_.upload_id,  part_.part_number, bytes,
      request_.size.value_or(0), /*writes_parity=*/true, /*encrypts=*/true};
  message.headers = relayed_headers_;
  add_headers(message.headers, request_);
  context_.service.check_secrecy(message.headers);
  Reserved reserved = context_.reservations.reserve(message, {retry_.stop, attempts}, need);
  space_->hold(std::move(reserved.first));
  if (is_requested(request_.encryption) && !reserved.second.is_encrypted) {
    throw Error(ErrorKind::protocol, subject_ + ": the gateway's grant has no cipher, though one was asked for");
  }
  adopt(std::move(reserved.second));
}

// A writer that is killed has all that it reserved quarantined, so it reserves in steps even when it knows the size.
// Steps grow with the blob, which keeps its shards few. Near the end of a pool or a quota they shrink to what
// is needed.
void BlobUpload::grow(uint64_t needed) try {
  const uint64_t capacity = space_->writer().capacity();
  if (capacity + needed > context_.max_blob_bytes) {
    throw Error(ErrorKind::invalid_argument, subject_ + ": a stream of over 1 TiB must state its size");
  }
  const uint64_t end = std::max(capacity + needed, request_.size.value_or(context_.max_blob_bytes));
  uint64_t step =
      std::clamp(layout::round_up(std::max(kLeastStepBytes, capacity / 4), kUnitBytes), needed, end - capacity);
  for (;;) {
    try {
      adopt(space_->reservation().grow(capacity, step, retry_, step > needed ? Need::optional : Need::required));
      break;
    } catch (const Error& error) {
      if (step == needed || !is_full(error)) throw;
      step = step > kLeastStepBytes ? layout::round_up(step / 4, kUnitBytes) : needed;
    }
  }
  if (space_->writer().capacity() < capacity + needed) {
    throw Error(ErrorKind::protocol, subject_ + ": the gateway granted too little space");
  }
} catch (const FallbackNeeded& fallback) {
  throw Error(ErrorKind::device, subject_ + ": " + fallback.what());
}

void BlobUpload::adopt(protocol::Grant grant) {
  for (const layout::Segment& segment : grant.segments) {
    if (segment.offset % segment.chunk_bytes != 0 || segment.bytes % segment.chunk_bytes != 0) {
      throw Error(ErrorKind::protocol, subject_ + ": the gateway's grant is not whole chunks");
    }
    chunk_bytes_ = std::max<uint64_t>(chunk_bytes_, segment.chunk_bytes);
    if (segment.is_coded())
      parity_bytes_ = std::max<uint64_t>(parity_bytes_, segment.parity * segment.stripe_unit_bytes);
  }
  space_->adopt(std::move(grant));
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

void BlobUpload::write_chunks(std::span<const std::byte> bytes) {
  if (bytes.size() % chunk_bytes_ != 0 && request_.size != sent_ + bytes.size()) {
    throw Error(ErrorKind::protocol, subject_ + ": the gateway's grant has too large a chunk");
  }
  send(bytes);
  await_oldest();
}

size_t BlobUpload::overhead_bytes(size_t write_bytes) const {
  return parity_bytes_ + (space_->data_key().empty() ? 0 : write_bytes);
}

void BlobUpload::send_tail() {
  const std::span<const std::byte> bytes = tail_;
  send(bytes, std::exchange(tail_, {}));
}

void BlobUpload::send(std::span<const std::byte> bytes, std::vector<std::byte> copy) {
  const uint64_t end = sent_ + bytes.size();
  while (!in_flight_.empty() && end - in_flight_.front().offset > kMaxBytesInFlight) await_oldest();
  Write& write = in_flight_.emplace_back(Write{sent_, bytes, std::move(copy)});
  write.done = start_write(sent_, bytes);
  sent_ = end;
}

std::future<void> BlobUpload::start_write(uint64_t offset, std::span<const std::byte> bytes) {
  const uint64_t end = offset + bytes.size();
  if (end > space_->writer().capacity()) grow(end - space_->writer().capacity());
  space_->require_lease();
  return space_->start_write(offset, bytes);
}

void BlobUpload::await_oldest() {
  try {
    space_->await(std::move(in_flight_.front().done));
  } catch (const Error& error) {
    if (!carry_over(error)) throw;
    return await_oldest();
  }
  in_flight_.pop_front();
}

// A stream cannot start again. No other controller may write the old space, nor can its Flush vouch for that, so what
// the space holds is verified and copied to a new reservation.
bool BlobUpload::carry_over(const Error& error) try {
  if (error.code() != "DeviceError") return false;
  await_all();
  if (!space_->has_lost_only_a_path()) return false;
  const std::unique_ptr<ReservedSpace> old = std::move(space_);
  // An idle controller learns late that its path is on standby, so each device's may fail one try.
  for (size_t tries_left = context_.devices.list(retry_)->devices.size();; --tries_left) {
    space_ = std::make_unique<ReservedSpace>(context_, subject_, request_.stop);
    reserve_first_step();
    try {
      copy_from(*old, in_flight_.empty() ? sent_ : in_flight_.front().offset);
      break;
    } catch (const Error&) {
      if (tries_left == 0 || !space_->has_lost_only_a_path()) throw;
    }
  }
  for (Write& write : in_flight_) write.done = start_write(write.offset, write.bytes);
  return true;
} catch (const FallbackNeeded&) {
  return false;
}

void BlobUpload::copy_from(ReservedSpace& old, uint64_t bytes) {
  std::vector<std::byte> buffer;
  for (uint64_t offset = 0; offset < bytes; offset += buffer.size()) {
    buffer.resize(std::min(kMaxWriteBytes, bytes - offset));
    old.read_back(offset, buffer);
    space_->await(start_write(offset, buffer));
  }
}

void BlobUpload::read_back(uint64_t offset, std::span<std::byte> buffer) {
  while (!in_flight_.empty()) await_oldest();
  space_->read_back(offset, buffer);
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
  try {
    space_->flush(sent_);
  } catch (const Error& error) {
    if (!carry_over(error)) throw;
    space_->flush(sent_);
  }

  if (!checksum_) checksum_ = layout::Checksum::of_crc(layout::Algorithm::crc32c, space_->writer().crc32c());
  protocol::CommitRequest message{space_->reservation().blob(), space_->writer().segments(), *checksum_};
  message.headers = relayed_headers_;
  add_headers(message.headers, request_);
  if (sent_ > 0) message.data_key = space_->data_key();
  message.md5 = md5_;
  HttpReply reply = space_->commit("commit", message);
  context_.diagnostics.direct_write_bytes += sent_;
  const auto stored = decode_reply<protocol::CommitReply>(reply.body);
  Headers headers = as_for_put(std::move(reply.headers), stored, *checksum_, part_.upload_id.empty());
  return {stored.etag, sent_, space_->route(), stored.version_id, std::move(headers)};
}

PutResult BlobUpload::commit_relayed(layout::Checksum checksum, std::string md5) {
  checksum_ = std::move(checksum);
  md5_ = std::move(md5);
  return commit();
}

Part BlobUpload::commit_part(std::optional<layout::Checksum> checksum) {
  checksum_ = std::move(checksum);
  PutResult result = commit();
  const bool is_crc32c = checksum_->algorithm == layout::Algorithm::crc32c;
  return {part_.part_number, std::move(result.etag), is_crc32c ? platform::to_base64(checksum_->digest) : "",
          std::move(result.route), std::move(result.headers)};
}

}  // namespace crowfly::client
