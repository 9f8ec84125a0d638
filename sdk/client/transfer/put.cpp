#include "sdk/client/transfer/put.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "sdk/client/direct/blob_upload.h"
#include "sdk/client/s3/fields.h"
#include "sdk/client/s3/operations.h"
#include "sdk/client/transfer/changing_key.h"
#include "sdk/client/transfer/gpu_write.h"

namespace crowfly::client {
namespace {

constexpr int kDirectAttempts = 2;
constexpr uint64_t kSliceBytes = 4 << 20;
constexpr uint64_t kPumpBufferBytes = 1 << 20;
constexpr size_t kPumpBuffers = 24;

// Nothing if plain S3 must take over.
template <class Attempt>
auto try_direct(Context& context, uint64_t bytes, const Attempt& attempt) -> std::optional<decltype(attempt())> {
  std::optional<decltype(attempt())> result;
  if (tries_direct(context, bytes)) attempt_direct(context, [&] { result = attempt(); });
  return result;
}

PutResult write_all(const PutRequest& request, std::span<const std::byte> bytes,
                    const std::unique_ptr<Upload>& upload) {
  for (uint64_t done = 0; done < bytes.size();) {
    const auto slice = bytes.subspan(done, std::min(kSliceBytes, bytes.size() - done));
    upload->write(slice);
    done += slice.size();
    if (request.progress) request.progress(done, bytes.size());
  }
  return upload->commit();
}

// `send` writes request.size bytes and commits, each time that it is called.
PutResult put_by_either_path(Context& context, const PutRequest& request,
                             const std::function<PutResult(std::unique_ptr<Upload>)>& send) {
  check_put(request);
  const ChangingKey changing(context, request.bucket, request.key);
  const auto direct = [&] { return send(open_direct_upload(context, request)); };
  if (auto result = try_direct(context, *request.size, direct)) return *std::move(result);
  return send(open_plain_upload(context, request));
}

}  // namespace

void check_put(const PutRequest& request) {
  check_names(request.bucket, request.key);
  Headers headers;
  add_headers(headers, request);
  check_headers(headers);
  if (request.size.value_or(0) > layout::kMaxObjectBytes) {
    throw Error(ErrorKind::invalid_argument, object_url(request.bucket, request.key) + ": an object is at most 5 TiB");
  }
}

void require_crowfly(Context& context, const std::string& subject, const char* what, const std::stop_token& stop) try {
  context.devices.list({stop});
} catch (const FallbackNeeded& fallback) {
  if (fallback.reason() != FallbackNeeded::Reason::not_crowfly) return;
  throw Error(ErrorKind::service, fmt::format("{}: {} needs Crowfly, and {}", subject, what, fallback.what()),
              "NotImplemented");
}

Error too_long_to_append(const PutRequest& request, const char* limit) {
  return {ErrorKind::invalid_argument,
          fmt::format("{}: an append is at most {}; make several", object_url(request.bucket, request.key), limit),
          "EntityTooLarge"};
}

Error wrong_size(const PutRequest& request, uint64_t bytes) {
  return {ErrorKind::invalid_argument, fmt::format("{}: its size was given as {} bytes, but {} were written",
                                                   object_url(request.bucket, request.key), *request.size, bytes)};
}

bool is_small(const Context& context, uint64_t bytes) {
  return context.config.path == Path::automatic && bytes < context.config.min_direct_write_bytes;
}

bool tries_direct(Context& context, uint64_t bytes) {
  return !is_small(context, bytes) && context.fallbacks.try_direct(Direction::write);
}

void attempt_direct(Context& context, const std::function<void()>& attempt) {
  for (int attempts = 1;; ++attempts) {
    try {
      return attempt();
    } catch (const FallbackNeeded& fallback) {
      return context.fallbacks.take(Direction::write, fallback);
    } catch (const Error& error) {
      // After these two, nothing was committed.
      const bool device_failed = error.code() == "DeviceError";
      if (!device_failed && error.kind() != ErrorKind::expired) throw;
      if (attempts < kDirectAttempts) {
        context.diagnostics.log(LogLevel::info, fmt::format("starting an upload again: {}", error.what()));
        continue;
      }
      if (!device_failed) throw;
      return context.fallbacks.take(Direction::write, FallbackNeeded(FallbackNeeded::Reason::no_fabric, error.what()));
    }
  }
}

PutResult put_buffer(Context& context, PutRequest request, std::span<const std::byte> bytes) {
  if (request.size && *request.size != bytes.size()) throw wrong_size(request, bytes.size());
  request.size = bytes.size();
  check_put(request);
  const ChangingKey changing(context, request.bucket, request.key);
  const auto direct = [&] { return write_all(request, bytes, open_direct_upload(context, request)); };
  if (auto result = try_direct(context, bytes.size(), direct)) return *std::move(result);
  if (request.write_offset) {
    if (bytes.size() > s3::kMaxPartBytes) throw too_long_to_append(request, "5 GiB through the gateway");
    require_crowfly(context, object_url(request.bucket, request.key), "an append", request.stop);
  } else if (bytes.size() > kMaxSinglePutBytes) {
    return write_all(request, bytes, open_plain_upload(context, request));
  }
  if (request.progress) request.progress(bytes.size(), bytes.size());
  return s3::put_object(context.service, request, bytes);
}

PutResult put_gpu_buffer(Context& context, PutRequest request, ConstGpuSpan bytes) {
  if (request.size && *request.size != bytes.size) throw wrong_size(request, bytes.size);
  request.size = bytes.size;
  GpuWrite staged(bytes, request.stop);
  return put_by_either_path(context, request, [&](std::unique_ptr<Upload> upload) {
    staged.append_to(*upload, 0, request.progress);
    return upload->commit();
  });
}

Part put_part(Context& context, const UploadPartRequest& request, std::span<const std::byte> bytes) {
  const PutRequest whole{.bucket = request.upload.bucket,
                         .key = request.upload.key,
                         .size = bytes.size(),
                         .stop = request.stop,
                         .encryption = {.customer_key = request.upload.customer_key}};
  check_put(whole);
  // Without these, a reservation would be for the object itself.
  if (request.upload.upload_id.empty() || request.part_number < 1 || request.part_number > s3::kMaxParts) {
    throw Error(ErrorKind::invalid_argument,
                object_url(whole.bucket, whole.key) + ": a part needs an upload id, and a number from 1 to 10,000");
  }
  const layout::Algorithm algorithm = s3::checksum_algorithm(request);
  const auto direct = [&] {
    const auto upload = BlobUpload::open(context, whole, {request.upload.upload_id, request.part_number});
    upload->write(bytes);
    if (algorithm == layout::Algorithm::crc32c) return upload->commit_part();
    return upload->commit_part(layout::checksum(algorithm, bytes));
  };
  if (auto part = try_direct(context, bytes.size(), direct)) return *std::move(part);
  return s3::upload_part(context.service, request, bytes);
}

PutResult put_replayable(Context& context, const PutRequest& request, const std::function<Source()>& from_start) {
  return put_by_either_path(context, request, [&](std::unique_ptr<Upload> upload) {
    return pump(from_start(), std::move(upload), request.size);
  });
}

PutResult pump(const Source& source, std::unique_ptr<Upload> upload, std::optional<uint64_t> size) {
  struct Buffer {
    std::unique_ptr<std::byte[]> bytes;
    uint64_t end = 0;  // In the object, of what it holds.
  };
  // One byte more than a short source has, so that its end is seen without another buffer.
  const size_t buffer_bytes = std::min(kPumpBufferBytes - 1, size.value_or(kPumpBufferBytes)) + 1;
  std::deque<Buffer> buffers;
  const std::unique_ptr<Upload> ended_first = std::move(upload);

  uint64_t written = 0;
  for (size_t filled = buffer_bytes; filled == buffer_bytes;) {
    const uint64_t released = ended_first->released(buffers.size() == kPumpBuffers ? buffers.front().end : 0);
    if (!buffers.empty() && buffers.front().end <= released) {
      buffers.push_back(std::move(buffers.front()));
      buffers.pop_front();
    } else {
      buffers.push_back({std::make_unique_for_overwrite<std::byte[]>(buffer_bytes)});
    }
    const std::span room(buffers.back().bytes.get(), buffer_bytes);
    for (filled = 0; filled < room.size();) {
      const size_t count = source(room.subspan(filled));
      if (count == 0) break;
      if (count > room.size() - filled) throw Error(ErrorKind::invalid_argument, "a source filled more than its room");
      filled += count;
    }
    buffers.back().end = written += filled;
    ended_first->write(room.first(filled));
  }
  return ended_first->commit();
}

}  // namespace crowfly::client
