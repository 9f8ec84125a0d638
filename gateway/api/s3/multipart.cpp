#include <algorithm>

#include "gateway/api/checksums.h"
#include "gateway/api/conditions.h"
#include "gateway/api/encryption.h"
#include "gateway/api/metadata.h"
#include "gateway/api/object_names.h"
#include "gateway/api/payload.h"
#include "gateway/api/s3/handlers.h"
#include "gateway/api/xml.h"
#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

constexpr uint64_t kMaxPartsListed = 1'000;

void choose_checksum(const Fields& headers, Upload& upload) {
  upload.algorithm = algorithm_named_in(headers, "x-amz-checksum-algorithm");
  const auto composite = composite_in(headers);
  if (!upload.algorithm) {
    if (composite) throw Error(Code::invalid_request, "x-amz-checksum-type needs x-amz-checksum-algorithm.");
    return;
  }
  const bool is_crc64 = upload.algorithm == layout::Algorithm::crc64nvme;
  upload.composite = composite.value_or(!is_crc64);
  if (upload.composite ? is_crc64 : !is_crc(*upload.algorithm)) {
    throw Error(Code::invalid_request, "The " + std::string(checksum_type(upload.composite)) +
                                           " checksum type cannot be used with " +
                                           std::string(name(*upload.algorithm)) + ".");
  }
}

CompleteRequest::ListedPart parse_part(pugi::xml_node element) {
  constexpr std::string_view kChecksum = "Checksum";
  CompleteRequest::ListedPart part;
  std::optional<uint64_t> number;
  for (const pugi::xml_node field : element) {
    const std::string_view name = name_of(field);
    if (name.empty()) continue;
    const std::string text = text_of(field);
    const auto words = platform::split_list(text, '\n');
    const std::string_view value = words.size() == 1 ? words[0] : "";
    if (name == "PartNumber") number = platform::parse_number(value);
    if (name == "ETag") part.etag = unquoted(value);
    if (name.starts_with(kChecksum) && !value.empty()) {
      const auto algorithm = layout::s3_algorithm(name.substr(kChecksum.size()));
      if (!algorithm) throw not_implemented(std::string(name));
      part.checksums.push_back({*algorithm, platform::from_base64(value).value_or("")});
    }
  }
  if (!number || part.etag.empty()) throw malformed_xml("each Part needs a PartNumber and an ETag");
  if (*number == 0 || *number > protocol::kMaxParts) {
    throw invalid_argument("PartNumber", std::to_string(*number), "A part number is from 1 to 10,000.");
  }
  part.number = *number;
  return part;
}

std::vector<CompleteRequest::ListedPart> parse_parts(const std::string& body) {
  const XmlRequest request(body, "CompleteMultipartUpload");
  std::vector<CompleteRequest::ListedPart> parts;
  for (const pugi::xml_node element : request.root()) {
    if (name_of(element) == "Part") {
      parts.push_back(parse_part(element));
    } else if (!name_of(element).empty()) {
      throw malformed_xml("it has an unexpected " + std::string(name_of(element)));
    }
  }
  if (parts.empty() || parts.size() > protocol::kMaxParts) throw malformed_xml("it must list 1 to 10,000 parts");
  return parts;
}

http::Response response_about(const Upload& upload, const XmlReply& reply) {
  http::Response response = reply.response();
  if (upload.expiry) {
    response.headers.emplace_back("x-amz-abort-date", platform::http_date(seconds_of(upload.expiry->at)));
    response.headers.emplace_back("x-amz-abort-rule-id", sigv4::encode_path(upload.expiry->rule));
  }
  return response;
}

}  // namespace

Destination upload_of(const Call& call) {
  Destination upload{call.bucket, call.key, call.text("uploadId")};
  if (upload.upload_id.empty()) throw Error(Code::no_such_upload, "The upload id is empty.");
  if (call.method() != "PUT") return upload;
  const auto part = call.number("partNumber", 1, protocol::kMaxParts);
  if (!part) throw invalid_argument("partNumber", "", "A part needs a partNumber.");
  upload.part_number = *part;
  return upload;
}

void describe_upload(XmlElement& element, const Upload& upload, const access::Account& owner) {
  element.add_owner("Initiator", owner);
  element.add_owner("Owner", owner);
  element.add("StorageClass", storage_class_of(upload.metadata.attributes));
  if (!upload.algorithm) return;
  element.add("ChecksumAlgorithm", name(*upload.algorithm));
  element.add("ChecksumType", checksum_type(upload.composite));
}

Task<> create_multipart_upload(Call& call, const S3Services& services) {
  Upload upload{.key = call.key, .metadata = metadata_in(call.headers)};
  choose_checksum(call.headers, upload);
  upload.metadata.encryption = encryption_in(call, call.headers).first;
  upload = co_await services.objects.create_upload(call.bucket, upload);
  XmlReply reply("InitiateMultipartUploadResult");
  reply.add("Bucket", call.bucket);
  reply.add("Key", legible(call.key));
  reply.add("UploadId", upload.id);
  http::Response response = response_about(upload, reply);
  add_encryption(response.headers, upload.metadata.encryption.kind);
  if (upload.algorithm) {
    response.headers.emplace_back("x-amz-checksum-algorithm", name(*upload.algorithm));
    response.headers.emplace_back("x-amz-checksum-type", checksum_type(upload.composite));
  }
  call.respond(std::move(response));
}

Task<> complete_multipart_upload(Call& call, const S3Services& services) {
  CompleteRequest request;
  request.upload = upload_of(call);
  request.condition = write_condition_in(call.headers);
  request.checksum = checksum_in(call.headers);
  request.composite = composite_in(call.headers);
  request.actor = actor_of(call);
  request.customer_key = customer_key_in(call, call.headers);
  const auto size = call.header("x-amz-mp-object-size");
  if (size) request.size = platform::parse_number(*size);
  if (size && !request.size) {
    throw invalid_argument("x-amz-mp-object-size", *size, "x-amz-mp-object-size must be a number of bytes.");
  }
  Payload payload(call, /*checksum_headers_apply=*/false);
  const std::string body = co_await read_text(payload);
  request.parts = parse_parts(body);
  const Stored stored = co_await services.store.complete_upload(std::move(request));
  XmlReply reply("CompleteMultipartUploadResult");
  reply.add("Location", call.object_url());
  reply.add("Bucket", call.bucket);
  reply.add("Key", legible(call.key));
  reply.add("ETag", quoted(stored.summary.etag));
  add_checksum(reply, stored.summary.checksum, /*with_type=*/true);
  http::Response response = reply.response();
  add_stored(response.headers, stored);
  call.respond(std::move(response));
}

Task<> abort_multipart_upload(Call& call, const S3Services& services) {
  const Destination upload = upload_of(call);
  co_await services.objects.abort_upload(upload);
  call.respond({204});
}

Task<> list_parts(Call& call, const S3Services& services) {
  const Destination upload = upload_of(call);
  const uint64_t after = call.number("part-number-marker", 0, INT32_MAX).value_or(0);
  const uint64_t limit = std::min(kMaxPartsListed, call.number("max-parts", 0, INT32_MAX).value_or(kMaxPartsListed));
  const PartList list = co_await services.objects.list_parts(upload, after, limit);
  if (const std::string key = customer_key_in(call, call.headers); !key.empty())
    require_customer_key(list.upload.metadata.encryption, key);
  XmlReply reply("ListPartsResult");
  reply.add("Bucket", call.bucket);
  reply.add("Key", legible(call.key));
  reply.add("UploadId", upload.upload_id);
  describe_upload(reply, list.upload, call.owner());
  reply.add_number("PartNumberMarker", after);
  reply.add_number("NextPartNumberMarker", list.parts.empty() ? after : list.parts.back().number);
  reply.add_number("MaxParts", limit);
  reply.add_flag("IsTruncated", list.truncated);
  for (const Part& part : list.parts) {
    XmlElement entry = reply.add("Part");
    entry.add_number("PartNumber", part.number);
    entry.add("LastModified", platform::iso_date(seconds_of(part.summary.modified_at)));
    entry.add("ETag", quoted(part.summary.etag));
    entry.add_number("Size", part.summary.size);
    if (list.upload.algorithm) add_checksum(entry, part.summary.checksum, /*with_type=*/false);
  }
  call.respond(response_about(list.upload, reply));
}

}  // namespace crowfly::gateway::api
