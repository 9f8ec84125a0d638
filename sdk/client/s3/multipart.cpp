#include <fmt/core.h>

#include "platform/text.h"
#include "sdk/client/s3/fields.h"
#include "sdk/client/s3/operations.h"
#include "sdk/client/s3/xml.h"

namespace crowfly::client::s3 {
namespace {

Call upload_call(std::string_view method, const MultipartUpload& upload) {
  Call call = Call::on_object(method, upload.bucket, upload.key);
  // Some servers would take the request for one on the object itself.
  if (upload.upload_id.empty()) throw Error(ErrorKind::invalid_argument, call.subject + ": the upload id is empty");
  call.query = {{"uploadId", upload.upload_id}};
  if (method != "DELETE") add_customer_key(call.headers, upload.customer_key);
  return call;
}

}  // namespace

MultipartUpload create_multipart_upload(Service& service, const CreateUploadRequest& request) {
  Call call = Call::on_object("POST", request.bucket, request.key);
  call.query = {{"uploads", ""}};
  add_headers(call.headers, request.attributes);
  add_headers(call.headers, request.tags);
  add_headers(call.headers, request.lock);
  add_headers(call.headers, request.encryption);
  call.headers["x-amz-checksum-algorithm"] = "CRC32C";
  call.headers["x-amz-checksum-type"] = "FULL_OBJECT";
  call.retry.stop = request.stop;
  const XmlReply reply(service.call(std::move(call)).body, "InitiateMultipartUploadResult");
  return {request.bucket, request.key, reply->child_value("UploadId"), request.encryption.customer_key};
}

layout::Algorithm checksum_algorithm(const UploadPartRequest& request) {
  if (const auto algorithm = layout::s3_algorithm(request.checksum_algorithm)) return *algorithm;
  throw Error(ErrorKind::invalid_argument, '"' + request.checksum_algorithm + "\" is not a checksum algorithm");
}

Part upload_part(Service& service, const UploadPartRequest& request, std::span<const std::byte> bytes) {
  const layout::Algorithm algorithm = checksum_algorithm(request);
  const std::string checksum = platform::to_base64(layout::checksum(algorithm, bytes).digest);
  Part part{.part_number = request.part_number};
  if (algorithm == layout::Algorithm::crc32c) part.checksum_crc32c = checksum;
  Call call = upload_call("PUT", request.upload);
  call.query.emplace_back("partNumber", std::to_string(request.part_number));
  call.headers.emplace(layout::header_name(algorithm), checksum);
  call.body = bytes;
  call.sign_body = false;
  call.retry.stop = request.stop;
  HttpReply reply = service.call(std::move(call));
  part.etag = reply.header("etag");
  part.headers = std::move(reply.headers);
  service.diagnostics().gateway_write_bytes += bytes.size();
  return part;
}

CompleteUploadResult complete_multipart_upload(Service& service, const CompleteUploadRequest& request) {
  XmlRequest xml("CompleteMultipartUpload");
  for (const Part& part : request.parts) {
    pugi::xml_node node = xml->append_child("Part");
    node.append_child("PartNumber").text() = part.part_number;
    node.append_child("ETag").text() = part.etag.c_str();
    if (!part.checksum_crc32c.empty()) node.append_child("ChecksumCRC32C").text() = part.checksum_crc32c.c_str();
  }
  const std::string body = xml.text();

  Call call = upload_call("POST", request.upload);
  add_headers(call.headers, request.conditions);
  call.body = platform::bytes_of(body);
  call.may_fail_in_body = true;
  call.effect = Effect::change;
  call.retry.stop = request.stop;
  const HttpReply reply = service.call(std::move(call));
  return {XmlReply(reply.body, "CompleteMultipartUploadResult")->child_value("ETag"),
          std::string(reply.header(kVersionHeader))};
}

void abort_multipart_upload(Service& service, const MultipartUpload& upload, const RetryOptions& retry) {
  Call call = upload_call("DELETE", upload);
  call.effect = Effect::change;
  call.retry = retry;
  service.call(std::move(call));
}

OwnedUpload::~OwnedUpload() {
  if (completed_) return;
  try {
    clean_up(stop_, [this](const RetryOptions& retry) { abort_multipart_upload(service_, upload_, retry); });
  } catch (const std::exception& error) {
    service_.diagnostics().log(LogLevel::warning, fmt::format("could not abort the multipart upload {}, which may keep "
                                                              "its space until it is aborted: {}",
                                                              upload_.upload_id, error.what()));
  }
}

CompleteUploadResult OwnedUpload::complete(std::vector<Part> parts, const Conditions& conditions,
                                           const std::stop_token& stop) {
  CompleteUploadResult result = complete_multipart_upload(service_, {upload_, std::move(parts), conditions, stop});
  completed_ = true;
  return result;
}

}  // namespace crowfly::client::s3
