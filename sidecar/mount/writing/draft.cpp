#include "sidecar/mount/writing/draft.h"

#include <algorithm>

#include "sdk/client/transfer/changing_key.h"
#include "sdk/client/transfer/put.h"
#include "sidecar/mount/errors.h"

namespace crowfly::sidecar::mount {
namespace {

// A longer append by plain S3 would have to be held in memory whole.
constexpr uint64_t kMaxPlainAppendBytes = 16 << 20;

// Through a buffer of its own, since in a write the call's has the caller's bytes.
void for_each_run(uint64_t from, uint64_t to, Call& call, const auto& step) {
  constexpr uint64_t kRunBytes = 256 << 10;
  std::vector<std::byte> buffer(std::min(kRunBytes, to - from));
  for (uint64_t offset = from; offset < to; offset += kRunBytes) {
    client::throw_if_stopped(call.stop());
    step(offset, std::span(buffer).first(std::min(kRunBytes, to - offset)));
    call.note_progress();
  }
}

bool needs_rewrite(const Error& error) {
  return error.code() == "TooManyParts" || error.code() == "EncryptionTypeMismatch" || error.code() == "NotImplemented";
}

}  // namespace

void Draft::drain_scratch(Call& call) {
  for_each_run(0, scratch_.size(), call, [&](uint64_t offset, std::span<std::byte> run) {
    scratch_.read(offset, run);
    stream_->write(run, call);
  });
  scratch_ = Scratch(budgets_);
}

void Draft::try_to_stream(Call& call) {
  constexpr uint64_t kBytesBetweenTries = 8 << 20;
  next_try_ = scratch_.size() + kBytesBetweenTries;
  if (kept_ > 0 && !can_append()) return;
  std::optional<PutRequest> request = owner_.destination(can_append(), call);
  if (!request) return;
  try {
    stream_ = Stream::try_open(*bucket_.context, budgets_.write_blocks, *std::move(request), call);
  } catch (const Error& error) {
    if (!needs_rewrite(error)) throw;
    is_in_order_ = false;
  }
  if (stream_) drain_scratch(call);
}

// Makes those bytes the scratch ones, and drops any after them. Requires that `from` is within the base's.
void Draft::take_back(uint64_t from, uint64_t to, Call& call) {
  Scratch taken(budgets_);
  taken.resize(to - from);
  for_each_run(from, to, call, [&](uint64_t offset, std::span<std::byte> run) {
    read(offset, run, call);
    taken.write(offset - from, run);
  });
  stream_.reset();
  scratch_ = std::move(taken);
  kept_ = from;
}

void Draft::write(uint64_t offset, std::span<const std::byte> bytes, Call& call) {
  if (offset + bytes.size() > layout::kMaxBlobBytes) throw Failure(EFBIG, "a file that is written is at most 1 TiB");
  is_in_order_ &= offset == zeros_start();
  if (offset < scratch_start()) take_back(offset < kept_ ? 0 : kept_, zeros_start(), call);
  if (is_in_order_ && !stream_ && scratch_.size() + bytes.size() >= next_try_) try_to_stream(call);
  if (is_in_order_ && stream_) {
    stream_->write(bytes, call);
  } else {
    scratch_.write(offset - scratch_start(), bytes);
  }
  size_ = std::max(size_, offset + bytes.size());
}

// Growing only adds zeros, so a writer that sets the size first still streams.
void Draft::resize(uint64_t size, Call& call) {
  if (size > layout::kMaxBlobBytes) throw Failure(EFBIG, "a file that is written is at most 1 TiB");
  if (size < scratch_start()) {
    take_back(std::min(size, kept_), size, call);
  } else if (size < zeros_start()) {
    scratch_.resize(size - scratch_start());
  }
  size_ = size;
}

void Draft::read(uint64_t offset, std::span<std::byte> buffer, const Call& call) {
  const auto read_until = [&](uint64_t end, const auto& fill) {
    const size_t count = std::min<uint64_t>(buffer.size(), end - std::min(end, offset));
    if (count > 0) fill(buffer.first(count));
    offset += count;
    buffer = buffer.subspan(count);
  };
  read_until(kept_, [&](std::span<std::byte> part) { owner_.read_base(offset, part, call); });
  read_until(scratch_start(), [&](std::span<std::byte> part) { stream_->read(offset - kept_, part, call); });
  read_until(zeros_start(), [&](std::span<std::byte> part) { scratch_.read(offset - scratch_start(), part); });
  std::ranges::fill(buffer, std::byte{0});
}

PutResult Draft::upload(PutRequest request, Call& call) {
  client::Context& context = *bucket_.context;
  const uint64_t from = request.write_offset.value_or(0);
  request.size = size_ - from;
  request.stop = call.stop();
  if (*request.size <= kBlockBytes) {
    const std::span bytes = Call::buffer().first(*request.size);
    read(from, bytes, call);
    return bucket_.s3().put_object(request, bytes);
  }
  const auto send_all = [&](const auto& open) {
    const auto opener = [&](const PutRequest& put) { return open(context, put); };
    const auto stream = Stream::open(budgets_.write_blocks, request, opener, call);
    for (uint64_t offset = from; offset < size_; offset += kBlockBytes) {
      const std::span run = Call::buffer().first(std::min<uint64_t>(kBlockBytes, size_ - offset));
      read(offset, run, call);
      stream->write(run, call);
    }
    return stream->commit(call);
  };
  std::optional<PutResult> result;
  if (client::tries_direct(context, *request.size))
    client::attempt_direct(context, [&] { result = send_all(client::open_direct_upload); });
  if (result) return *std::move(result);
  if (from > 0 && *request.size > kMaxPlainAppendBytes) return send(/*appends=*/false, call);
  std::unique_lock alone(budgets_.plain_upload, std::defer_lock);
  for (; !alone.try_lock(); call.pause()) call.note_progress();
  return send_all(client::open_plain_upload);
}

PutResult Draft::send(bool appends, Call& call) {
  PutRequest request = *owner_.destination(appends, call);
  const client::ChangingKey changing(*bucket_.context, bucket_.name, request.key);
  // A stream is for one key. If a folder above it has been renamed, it is read back and sent again.
  if (!stream_ || stream_->request().key != request.key || stream_->request().write_offset != request.write_offset)
    return upload(request, call);
  drain_scratch(call);
  for_each_run(zeros_start(), size_, call, [&](uint64_t, std::span<std::byte> zeros) { stream_->write(zeros, call); });
  return stream_->commit(call);
}

std::optional<std::string> Draft::commit(Call& call) {
  if (can_append() && size_ == kept_) return std::nullopt;
  try {
    return send(can_append(), call).etag;
  } catch (const Error& error) {
    if (!can_append() || !needs_rewrite(error)) throw;
    return send(/*appends=*/false, call).etag;
  }
}

}  // namespace crowfly::sidecar::mount
