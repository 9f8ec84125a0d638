#include "gateway/api/authorise.h"
#include "gateway/api/conditions.h"
#include "gateway/api/errors.h"
#include "gateway/api/object_names.h"
#include "gateway/api/payload.h"
#include "gateway/api/s3/handlers.h"
#include "gateway/api/xml_fields.h"

namespace crowfly::gateway::api {
namespace {

constexpr size_t kMaxKeys = 1'000;

struct Deletions {
  std::vector<Deletion> objects;
  Fields unknown_versions;  // Keys, with ids that no version could have.
  bool quiet = false;
};

void read_object(pugi::xml_node element, Deletions& deletions) {
  const XmlFields fields(element, {"Key", "VersionId", "ETag", "LastModifiedTime", "Size"});
  if (fields.has("LastModifiedTime") || fields.has("Size")) throw not_implemented("deleting by time or size");
  Deletion deletion{text_of(fields.required("Key"))};
  if (deletion.key.empty()) throw malformed_xml("an Object's Key is empty");
  check_key(deletion.key);
  if (const auto etag = fields.word("ETag")) deletion.etag_in = {unquoted(*etag)};
  const auto version = fields.word("VersionId");
  if (version) deletion.version = version_from_text(*version);
  if (version && !deletion.version) {
    deletions.unknown_versions.emplace_back(std::move(deletion.key), *version);
  } else {
    deletions.objects.push_back(std::move(deletion));
  }
}

Deletions parse_deletions(const std::string& body) {
  const XmlRequest request(body, "Delete");
  const XmlFields fields(request.root(), {"Quiet"}, {"Object"});
  const auto objects = fields.all("Object");
  if (objects.empty() || objects.size() > kMaxKeys) throw malformed_xml("it must name 1 to 1,000 objects");
  Deletions deletions;
  deletions.quiet = fields.has("Quiet") && fields.required("Quiet").text().as_bool();
  for (const pugi::xml_node object : objects) read_object(object, deletions);
  return deletions;
}

// Takes out those that are denied, and returns them with why. The audit log gets the last, as the request's denial.
Task<std::vector<std::pair<Deletion, Error>>> sift(Call& call, std::vector<Deletion>& deletions, bool bypass) {
  std::vector<std::pair<Deletion, Error>> denied;
  for (Deletion& deletion : std::exchange(deletions, {})) {
    ObjectName name{call.bucket, deletion.key, deletion.version};
    const Fields tags = co_await tags_to_judge(call, *call.rules, std::move(name));
    Ask ask{.action = "DeleteObject", .key = deletion.key, .version = deletion.version, .existing_tags = &tags};
    if (bypass && may(call, *call.rules, ask)) ask.action = "BypassGovernanceRetention";
    if (may(call, *call.rules, ask)) {
      deletions.push_back(std::move(deletion));
    } else {
      denied.emplace_back(deletion, denial(call, call.rules.get(), ask));
    }
  }
  call.is_partly_denied = !denied.empty();
  co_return denied;
}

void add_refusal(XmlElement element, const std::string& key, const std::string& version, const Error& error) {
  element.add("Key", key);
  if (!version.empty()) element.add("VersionId", version);
  element.add("Code", error.code().name);
  element.add("Message", error.what());
}

void add_result(XmlReply& reply, const Deletion& asked, const Deleted& result, bool quiet) {
  const std::string version = asked.version ? to_text(*asked.version) : "";
  if (result.refusal) return add_refusal(reply.add("Error"), asked.key, version, *result.refusal);
  if (quiet) return;
  XmlElement element = reply.add("Deleted");
  element.add("Key", asked.key);
  if (asked.version) element.add("VersionId", version);
  if (!result.is_marker) return;
  element.add_flag("DeleteMarker", true);
  element.add("DeleteMarkerVersionId", to_text(*result.version));
}

}  // namespace

Task<> delete_object(Call& call, const S3Services& services) {
  std::vector<Deletion> one(1);
  one[0].key = call.key;
  one[0].version = object_named(call).version;
  one[0].etag_in = write_condition_in(call.headers).etag_in;
  const auto results = co_await services.objects.delete_objects(call.bucket, one, bypasses_governance(call.headers));
  const Deleted& deleted = results.front();
  if (deleted.refusal) throw Error(*deleted.refusal);
  http::Response response{204};
  add_version(response.headers, deleted.version);
  if (deleted.is_marker) response.headers.emplace_back("x-amz-delete-marker", "true");
  call.respond(std::move(response));
}

Task<> delete_objects(Call& call, const S3Services& services) {
  const bool bypass = bypasses_governance(call.headers);
  Payload payload(call);
  if (!payload.has_checksum() && !call.header("content-md5")) {
    throw Error(Code::invalid_request, "Missing required header for this request: Content-MD5 or x-amz-checksum-*");
  }
  const std::string body = co_await read_text(payload);
  Deletions deletions = parse_deletions(body);
  const auto denied = co_await sift(call, deletions.objects, bypass);
  const auto results = co_await services.objects.delete_objects(call.bucket, deletions.objects, bypass);
  XmlReply reply("DeleteResult");
  for (size_t i = 0; i < results.size(); ++i) add_result(reply, deletions.objects[i], results[i], deletions.quiet);
  for (const auto& [asked, error] : denied) add_result(reply, asked, {.refusal = error}, deletions.quiet);
  for (const auto& [key, version] : deletions.unknown_versions) {
    add_refusal(reply.add("Error"), key, version, no_such_version(key, version));
  }
  call.respond(reply.response());
}

}  // namespace crowfly::gateway::api
