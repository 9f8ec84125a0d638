#include "sdk/client/transfer/stream_upload.h"

#include "sdk/client/transfer/changing_key.h"
#include "sdk/client/transfer/gpu_write.h"
#include "sdk/client/transfer/put.h"

namespace crowfly::client {

StreamUpload::StreamUpload(std::shared_ptr<Context> context, PutRequest request)
    : context_(std::move(context)), request_(std::move(request)) {
  check_put(request_);
}

template <class Step>
auto StreamUpload::guarded(const Step& step) {
  if (failure_) std::rethrow_exception(failure_);
  if (!active_) {
    throw Error(ErrorKind::invalid_argument,
                object_url(request_.bucket, request_.key) + ": the writer has been committed or aborted");
  }
  try {
    return step();
  } catch (...) {
    failure_ = std::current_exception();
    upload_.reset();
    throw;
  }
}

void StreamUpload::open() {
  if (tries_direct(*context_, request_.size.value_or(written_))) {
    try {
      upload_ = open_direct_upload(*context_, request_);
    } catch (const FallbackNeeded& fallback) {
      context_->fallbacks.take(Direction::write, fallback);
    }
  }
  if (!upload_) upload_ = open_plain_upload(*context_, request_);
  upload_->write(held_);
}

void StreamUpload::write(std::span<const std::byte> bytes) {
  guarded([&] {
    written_ += bytes.size();
    if (request_.size && written_ > *request_.size) throw wrong_size(request_, written_);
    if (!upload_ && !request_.size && is_small(*context_, written_)) {
      held_.insert(held_.end(), bytes.begin(), bytes.end());
    } else if (!bytes.empty()) {
      if (!upload_) open();
      upload_->write(bytes);
    }
    if (request_.progress) request_.progress(written_, request_.size);
  });
}

void StreamUpload::write(ConstGpuSpan bytes) {
  std::optional<GpuWrite> staged;  // Outlasts the upload, which an error ends.
  guarded([&] { staged.emplace(bytes, request_.stop).append_to(*this, written_, {}); });
}

uint64_t StreamUpload::released(uint64_t wanted) {
  if (committed_) return written_;
  return guarded([&] { return upload_ ? upload_->released(wanted) : written_; });
}

PutResult StreamUpload::commit() {
  return guarded([&] {
    if (request_.size && written_ != *request_.size) throw wrong_size(request_, written_);
    const ChangingKey changing(*context_, request_.bucket, request_.key);
    if (!upload_) {
      request_.size = written_;
      open();
    }
    PutResult result = upload_->commit();
    committed_ = true;
    abort();
    return result;
  });
}

void StreamUpload::abort() noexcept {
  active_ = false;
  upload_.reset();
}

}  // namespace crowfly::client
