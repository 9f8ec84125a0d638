// What can be asked of an object without reading it.

#include <algorithm>

#include "gateway/api/authorise.h"
#include "gateway/api/checksums.h"
#include "gateway/api/conditions.h"
#include "gateway/api/encryption.h"
#include "gateway/api/object_names.h"
#include "gateway/api/s3/handlers.h"
#include "gateway/api/xml.h"
#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

constexpr uint64_t kMaxPartsInAttributes = 1'000;

std::set<std::string_view> attributes_wanted(const Call& call) {
  constexpr std::string_view kHeader = "x-amz-object-attributes";
  static const std::set<std::string_view> kKnown{"ETag", "Checksum", "ObjectParts", "StorageClass", "ObjectSize"};
  const std::string_view given = call.header(kHeader).value_or("");
  const auto names = platform::split_list(given, ',');
  std::set<std::string_view> wanted(names.begin(), names.end());
  if (!wanted.empty() && std::includes(kKnown.begin(), kKnown.end(), wanted.begin(), wanted.end())) return wanted;
  throw invalid_argument(kHeader, given, "Ask for some of ETag, Checksum, ObjectParts, StorageClass and ObjectSize.");
}

uint64_t number_in_header(const Call& call, std::string_view name, uint64_t otherwise) {
  const auto given = call.header(name);
  if (!given) return otherwise;
  if (const auto number = platform::parse_number(*given); number && *number <= INT32_MAX) return *number;
  throw invalid_argument(name, *given, std::string(name) + " must be an integer from 0 to 2147483647.");
}

void add_parts(XmlElement element, const ObjectParts& found, uint64_t after, uint64_t limit) {
  const Object& object = found.resolved.object;
  element.add_number("PartsCount", object.parts);
  if (!object.summary.checksum) return;
  element.add_number("PartNumberMarker", after);
  element.add_number("NextPartNumberMarker", found.parts.empty() ? after : found.parts.back().number);
  element.add_number("MaxParts", limit);
  element.add_flag("IsTruncated", found.truncated);
  for (const Part& part : found.parts) {
    XmlElement entry = element.add("Part");
    entry.add_number("PartNumber", part.number);
    entry.add_number("Size", part.summary.size);
    add_checksum(entry, part.summary.checksum, /*with_type=*/false);
  }
}

}  // namespace

Task<> get_object_attributes(Call& call, const S3Services& services) {
  const ObjectName name = object_named(call);
  const auto wanted = attributes_wanted(call);
  const uint64_t after = number_in_header(call, "x-amz-part-number-marker", 0);
  const uint64_t limit =
      std::min(kMaxPartsInAttributes, number_in_header(call, "x-amz-max-parts", kMaxPartsInAttributes));
  const ObjectParts found = co_await services.objects.object_parts(name, after, limit);
  const Object& object = found.resolved.object;
  require_not_denied(call, on_object("GetObjectAttributes", name, object.metadata.tags));
  require_customer_key(object.metadata.encryption, customer_key_in(call, call.headers));
  if (check_read_conditions(call.headers, "", object.summary)) co_return call.respond({304});

  XmlReply reply("GetObjectAttributesResponse");
  if (wanted.contains("ETag")) reply.add("ETag", object.summary.etag);
  if (wanted.contains("Checksum") && object.summary.checksum) {
    XmlElement checksum = reply.add("Checksum");
    add_checksum(checksum, object.summary.checksum, /*with_type=*/true);
  }
  if (wanted.contains("ObjectParts") && object.parts > 0) add_parts(reply.add("ObjectParts"), found, after, limit);
  if (wanted.contains("StorageClass")) reply.add("StorageClass", storage_class_of(object.metadata.attributes));
  if (wanted.contains("ObjectSize")) reply.add_number("ObjectSize", object.summary.size);
  http::Response response = reply.response();
  response.headers.emplace_back("Last-Modified", platform::http_date(seconds_of(object.summary.modified_at)));
  respond_with_version(call, std::move(response), found.resolved.bucket.shown(object.version));
}

// Nothing can add one, so there are none. The aws cli asks before a large copy with --copy-props all.
Task<> list_object_annotations(Call& call, const S3Services& services) {
  const Resolved resolved = co_await look_up(services.objects, object_named(call));
  XmlReply reply("ListObjectAnnotationsOutput");
  reply.add("Annotations");
  reply.add("Bucket", call.bucket);
  reply.add("Key", legible(call.key));
  reply.add_number("AnnotationCount", 0);
  http::Response response = reply.response();
  add_version(response.headers, resolved.bucket.shown(resolved.object.version), "x-amz-object-version-id");
  call.respond(std::move(response));
}

}  // namespace crowfly::gateway::api
