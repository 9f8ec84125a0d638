#pragma once

// Uploads of bytes that can be sent again: if the direct path breaks they reserve anew, and then fall back.

#include <functional>
#include <span>

#include "crowfly/batch.h"
#include "crowfly/gpu.h"
#include "sdk/client/transfer/upload.h"

namespace crowfly::client {

// Of a buffer, which then needs no copy. Up to this, put_buffer has no use for the task pool.
inline constexpr uint64_t kMaxSinglePutBytes = 64 << 20;

PutResult put_buffer(Context& context, PutRequest request, std::span<const std::byte> bytes);
PutResult put_gpu_buffer(Context& context, PutRequest request, ConstGpuSpan bytes);
Part put_part(Context& context, const UploadPartRequest& request, std::span<const std::byte> bytes);
// `from_start` gives a source of exactly request.size bytes, each time that it is called.
PutResult put_replayable(Context& context, const PutRequest& request, const std::function<Source()>& from_start);

// Tries again if that is safe. It may return without success, having counted a fallback.
void attempt_direct(Context& context, const std::function<void()>& attempt);

// Writes all of a source through a few buffers of its own, and commits. It ends the upload before they are gone.
PutResult pump(const Source& source, std::unique_ptr<Upload> upload, std::optional<uint64_t> size);

// Throws Error for what either path would refuse, before any byte is sent.
void check_put(const PutRequest& request);
// Throws Error if the server is another, which might take `what` for something else. A server that ignored an append's
// offset would replace the object with the new bytes.
void require_crowfly(Context& context, const std::string& subject, const char* what, const std::stop_token& stop);
Error too_long_to_append(const PutRequest& request, const char* limit);
Error wrong_size(const PutRequest& request, uint64_t bytes);

// Whether so many bytes go faster as a plain PUT, and may.
bool is_small(const Context& context, uint64_t bytes);
bool tries_direct(Context& context, uint64_t bytes);

std::vector<PutResult> put_many(Context& context, const PutObjectsRequest& request);

}  // namespace crowfly::client
