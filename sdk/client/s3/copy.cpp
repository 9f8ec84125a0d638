#include <fmt/core.h>

#include <algorithm>

#include "sdk/client/s3/fields.h"
#include "sdk/client/s3/operations.h"
#include "sdk/client/s3/xml.h"

namespace crowfly::client::s3 {
namespace {

constexpr uint64_t kCopyPartBytes = 1 << 30;

Call copy_call(const CopyRequest& request, const Conditions& source_conditions, const std::string& version_id) {
  const Call source = Call::on_object("GET", request.source_bucket, request.source_key, version_id);
  Call call = Call::on_object("PUT", request.bucket, request.key);
  call.subject = source.subject + " to " + call.subject;
  call.headers["x-amz-copy-source"] =
      source.query.empty() ? source.path : source.path + '?' + sigv4::canonical_query(source.query);
  add_headers(call.headers, source_conditions, "x-amz-copy-source-");
  add_customer_key(call.headers, request.source_customer_key, "x-amz-copy-source-");
  call.may_fail_in_body = true;
  call.retry.stop = request.stop;
  return call;
}

CopyResult copy_whole(Service& service, const CopyRequest& request) {
  Call call = copy_call(request, request.source_conditions, request.source_version_id);
  add_headers(call.headers, request.conditions);
  if (request.attributes) {
    call.headers["x-amz-metadata-directive"] = "REPLACE";
    add_headers(call.headers, *request.attributes);
  }
  if (request.tags) {
    call.headers["x-amz-tagging-directive"] = "REPLACE";
    add_headers(call.headers, *request.tags);
  }
  add_headers(call.headers, request.lock);
  add_headers(call.headers, request.encryption);
  call.effect = Effect::change;
  const HttpReply reply = service.call(std::move(call));
  return {XmlReply(reply.body, "CopyObjectResult")->child_value("ETag"), std::string(reply.header(kVersionHeader)),
          std::string(reply.header("x-amz-copy-source-version-id"))};
}

CopyResult copy_in_parts(Service& service, const CopyRequest& request, const ObjectInfo& source) {
  CreateUploadRequest create{request.bucket, request.key, request.attributes.value_or(source.attributes), request.stop};
  if (!request.attributes) create.attributes.origin.clear();  // Or sync would take the copy for its own.
  create.lock = request.lock;
  create.encryption = request.encryption;
  if (request.tags) {
    create.tags = *request.tags;
  } else if (source.tag_count > 0) {
    create.tags = get_object_tagging(service, {request.source_bucket, request.source_key, source.version_id});
  }
  OwnedUpload upload(service, create);
  std::vector<Part> parts;
  for (uint64_t at = 0; at < source.size; at += kCopyPartBytes) {
    const auto number = static_cast<unsigned>(parts.size() + 1);
    Call call = copy_call(request, {.if_match = source.etag}, source.version_id);
    call.query = {{"partNumber", std::to_string(number)}, {"uploadId", upload.get().upload_id}};
    add_customer_key(call.headers, request.encryption.customer_key);
    call.headers["x-amz-copy-source-range"] =
        fmt::format("bytes={}-{}", at, std::min(at + kCopyPartBytes, source.size) - 1);
    const XmlReply reply(service.call(std::move(call)).body, "CopyPartResult");
    parts.push_back({number, reply->child_value("ETag"), reply->child_value("ChecksumCRC32C")});
  }
  const CompleteUploadResult whole = upload.complete(std::move(parts), request.conditions, request.stop);
  return {whole.etag, whole.version_id, source.version_id};
}

// Nothing if it is refused: the copy will be too, and its error says more.
std::optional<ObjectInfo> find_source(Service& service, const CopyRequest& request) try {
  const ObjectRequest source{request.source_bucket,     request.source_key, request.source_conditions,
                             request.source_version_id, request.stop,       request.source_customer_key};
  return head_object(service, source);
} catch (const Error& error) {
  if (error.kind() != ErrorKind::service || error.http_status() >= 500) throw;
  return std::nullopt;
}

// AWS encrypts every object, and asking it to would override a bucket's KMS key.
bool always_encrypts(const ObjectInfo& reply) {
  const auto server = reply.headers.find("server");
  return server != reply.headers.end() && server->second == "AmazonS3";
}

}  // namespace

CopyResult copy_object(Service& service, const CopyRequest& asked) {
  CopyRequest request = asked;
  const std::optional<ObjectInfo> source = find_source(service, request);
  // Some servers store a copy in the clear unless it asks otherwise.
  if (source && is_encrypted(*source) && !always_encrypts(*source) && request.encryption.customer_key.empty()) {
    request.encryption.server_side = true;
  }
  try {
    return copy_whole(service, request);
  } catch (const Error& error) {
    const bool may_be_too_large = error.code() == "InvalidRequest" || error.code() == "EntityTooLarge";
    if (!may_be_too_large || !source || source->size <= kMaxPartBytes) throw;
  }
  return copy_in_parts(service, request, *source);
}

}  // namespace crowfly::client::s3
