#include <algorithm>

#include "sdk/client/direct/blob_upload.h"
#include "sdk/client/s3/operations.h"
#include "sdk/client/transfer/put.h"

namespace crowfly::client {
namespace {

// An object too large for one blob, as a multipart upload of a blob at a time.
class BlobSeries : public Upload {
 public:
  BlobSeries(Context& context, const PutRequest& request)
      : context_(context), request_(request), upload_(context.service, request) {
    open_part();
  }

  void write(std::span<const std::byte> bytes) override try {
    while (!bytes.empty()) {
      if (written_ == part_end_) {
        parts_.push_back(part_->commit_part());
        open_part();
      }
      const uint64_t count = std::min<uint64_t>(bytes.size(), part_end_ - written_);
      part_->write(bytes.first(count));
      written_ += count;
      bytes = bytes.subspan(count);
    }
  } catch (const FallbackNeeded& fallback) {
    throw Error(ErrorKind::device, object_url(request_.bucket, request_.key) + ": " + fallback.what());
  }

  uint64_t released(uint64_t wanted) override {
    return part_start_ + part_->released(wanted - std::min(wanted, part_start_));
  }

  PutResult commit() override {
    parts_.push_back(part_->commit_part());
    const CompleteUploadResult whole = upload_.complete(parts_, request_.conditions, request_.stop);
    return {whole.etag, written_, parts_.back().route, whole.version_id};
  }

 private:
  void open_part() {
    part_start_ = written_;
    part_end_ = std::min(*request_.size, written_ + std::min(context_.max_blob_bytes, s3::kMaxPartBytes));
    const PutRequest part{.bucket = request_.bucket,
                          .key = request_.key,
                          .size = part_end_ - part_start_,
                          .stop = request_.stop,
                          .encryption = {.customer_key = request_.encryption.customer_key}};
    part_ = BlobUpload::open(context_, part, {upload_.get().upload_id, static_cast<unsigned>(parts_.size() + 1)});
  }

  Context& context_;
  const PutRequest request_;
  s3::OwnedUpload upload_;
  std::vector<Part> parts_;
  std::unique_ptr<BlobUpload> part_;
  uint64_t part_start_ = 0;
  uint64_t part_end_ = 0;
  uint64_t written_ = 0;
};

}  // namespace

std::unique_ptr<Upload> open_direct_upload(Context& context, const PutRequest& request) {
  if (request.size.value_or(0) <= context.max_blob_bytes) return BlobUpload::open(context, request, {});
  if (request.write_offset) throw too_long_to_append(request, "1 TiB");
  return std::make_unique<BlobSeries>(context, request);
}

}  // namespace crowfly::client
