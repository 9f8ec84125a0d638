#include <fmt/core.h>

#include <algorithm>

#include "sdk/client/s3/fields.h"
#include "sdk/client/s3/operations.h"
#include "sdk/client/s3/xml.h"

namespace crowfly::client::s3 {
namespace {

constexpr uint64_t kCopyPartBytes = 1 << 30;

Call copy_call(const CopyRequest& request, const Conditions& source_conditions) {
  const Call source = Call::on_object("GET", request.source_bucket, request.source_key);
  Call call = Call::on_object("PUT", request.bucket, request.key);
  call.subject = source.subject + " to " + call.subject;
  call.headers["x-amz-copy-source"] = source.path;
  add_headers(call.headers, source_conditions, "x-amz-copy-source-");
  call.may_fail_in_body = true;
  call.effort.stop = request.stop;
  return call;
}

CopyResult copy_whole(Service& service, const CopyRequest& request) {
  Call call = copy_call(request, request.source_conditions);
  add_headers(call.headers, request.conditions);
  if (request.attributes) {
    call.headers["x-amz-metadata-directive"] = "REPLACE";
    add_headers(call.headers, *request.attributes);
  }
  call.effect = Effect::change;
  return {XmlReply(service.call(std::move(call)).body, "CopyObjectResult")->child_value("ETag")};
}

CopyResult copy_in_parts(Service& service, const CopyRequest& request, const ObjectInfo& source) {
  OwnedUpload upload(service,
                     {request.bucket, request.key, request.attributes.value_or(source.attributes), request.stop});
  std::vector<Part> parts;
  for (uint64_t at = 0; at < source.size; at += kCopyPartBytes) {
    const auto number = static_cast<unsigned>(parts.size() + 1);
    Call call = copy_call(request, {.if_match = source.etag});
    call.query = {{"partNumber", std::to_string(number)}, {"uploadId", upload.get().upload_id}};
    call.headers["x-amz-copy-source-range"] =
        fmt::format("bytes={}-{}", at, std::min(at + kCopyPartBytes, source.size) - 1);
    const XmlReply reply(service.call(std::move(call)).body, "CopyPartResult");
    parts.push_back({number, reply->child_value("ETag"), reply->child_value("ChecksumCRC32C")});
  }
  return {upload.complete(std::move(parts), request.conditions, request.stop)};
}

}  // namespace

CopyResult copy_object(Service& service, const CopyRequest& request) try {
  return copy_whole(service, request);
} catch (const Error& error) {
  if (error.code() != "InvalidRequest" && error.code() != "EntityTooLarge") throw;
  const ObjectInfo source =
      head_object(service, {request.source_bucket, request.source_key, request.source_conditions});
  if (source.size <= kMaxPartBytes) throw;
  return copy_in_parts(service, request, source);
}

}  // namespace crowfly::client::s3
