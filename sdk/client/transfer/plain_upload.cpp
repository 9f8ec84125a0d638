#include <algorithm>
#include <deque>

#include "sdk/client/s3/operations.h"
#include "sdk/client/transfer/put.h"

namespace crowfly::client {
namespace {

constexpr uint64_t kMaxPartBytesInFlight = 24 << 20;  // But always one part.
constexpr size_t kPartsPerDoubling = 1000;

constexpr const char* kAppendLimit = "64 MiB when it is streamed through the gateway";

// Copies bytes into parts and sends several at once. What fits one part goes as one PUT, as an append must.
class PlainUpload : public Upload {
 public:
  PlainUpload(Context& context, const PutRequest& request)
      : context_(context), request_(request), pass_on_stop_(request.stop, [this] { stop_.request_stop(); }) {}

  ~PlainUpload() override {
    stop_.request_stop();
    for (const Sending& sending : in_flight_) {
      if (sending.done.valid()) context_.tasks.await(sending.done);
    }
  }

  void write(std::span<const std::byte> bytes) override {
    while (!bytes.empty()) {
      throw_if_stopped(request_.stop);
      if (filling_.size() == part_bytes()) send_part();
      filling_.reserve(std::min(part_bytes(), request_.size.value_or(part_bytes())));
      const size_t count = std::min<uint64_t>(bytes.size(), part_bytes() - filling_.size());
      filling_.insert(filling_.end(), bytes.begin(), bytes.begin() + count);
      bytes = bytes.subspan(count);
      written_ += count;
    }
  }

  uint64_t released(uint64_t) override { return written_; }

  PutResult commit() override {
    if (!upload_) return s3::put_object(context_.service, request_, filling_);
    send_part();
    while (!in_flight_.empty()) await_oldest();
    const auto whole = upload_->complete({parts_.begin(), parts_.end()}, request_.conditions, request_.stop);
    return {whole.etag, written_, Route{}, whole.version_id};
  }

 private:
  struct Sending {
    std::vector<std::byte> bytes;
    std::future<void> done;
  };

  // Parts must be few enough: those of a stream of unknown length grow as it does.
  uint64_t part_bytes() const {
    if (request_.write_offset) return kMaxSinglePutBytes;
    const uint64_t least = context_.config.part_bytes;
    if (request_.size) return std::max(least, layout::divide_up(*request_.size, s3::kMaxParts));
    return std::min(least << (parts_.size() / kPartsPerDoubling), s3::kMaxPartBytes);
  }

  void send_part() {
    if (request_.write_offset) throw too_long_to_append(request_, kAppendLimit);
    if (!upload_) upload_.emplace(context_.service, request_);
    std::vector<std::byte> spare;
    while (!in_flight_.empty() && (in_flight_.size() + 1) * part_bytes() > kMaxPartBytesInFlight)
      spare = await_oldest();
    spare.clear();
    Sending& sending = in_flight_.emplace_back(Sending{std::exchange(filling_, std::move(spare))});
    Part& part = parts_.emplace_back();
    const UploadPartRequest request{upload_->get(), static_cast<unsigned>(parts_.size()), stop_.get_token()};
    sending.done = context_.tasks.submit([&service = context_.service, request, &bytes = sending.bytes,
                                          &part] { part = s3::upload_part(service, request, bytes); },
                                         request.stop);
  }

  // Returns its buffer.
  std::vector<std::byte> await_oldest() {
    context_.tasks.await(in_flight_.front().done);
    in_flight_.front().done.get();
    std::vector<std::byte> bytes = std::move(in_flight_.front().bytes);
    in_flight_.pop_front();
    return bytes;
  }

  Context& context_;
  const PutRequest request_;
  std::stop_source stop_;
  const std::stop_callback<std::function<void()>> pass_on_stop_;
  std::optional<s3::OwnedUpload> upload_;
  std::vector<std::byte> filling_;
  std::deque<Sending> in_flight_;
  std::deque<Part> parts_;
  uint64_t written_ = 0;
};

}  // namespace

std::unique_ptr<Upload> open_plain_upload(Context& context, const PutRequest& request) {
  if (request.write_offset) {
    require_crowfly(context, object_url(request.bucket, request.key), "an append", request.stop);
    if (request.size.value_or(0) > kMaxSinglePutBytes) throw too_long_to_append(request, kAppendLimit);
  }
  return std::make_unique<PlainUpload>(context, request);
}

}  // namespace crowfly::client
