#include "gateway/s3/operations.h"
#include "gateway/s3/payload.h"
#include "gateway/s3/xml.h"

namespace crowfly::gateway::s3 {
namespace {

constexpr size_t kMaxKeys = 1'000;

struct Deletions {
  std::vector<std::string> keys;
  bool quiet = false;
};

std::string key_in(pugi::xml_node object) {
  std::optional<std::string> key;
  for (const pugi::xml_node field : object) {
    const std::string name(name_of(field));
    if (name == "Key" && !key) {
      key = text_of(field);
    } else if (name == "VersionId" || name == "ETag" || name == "LastModifiedTime" || name == "Size") {
      throw not_implemented("deleting by " + name);
    } else if (!name.empty()) {
      throw malformed_xml("an Object has an unexpected " + name);
    }
  }
  if (!key || key->empty()) throw malformed_xml("an Object has no Key");
  check_key(*key);
  return *key;
}

Deletions parse_deletions(const std::string& body) {
  const XmlRequest request(body, "Delete");
  Deletions deletions;
  for (const pugi::xml_node element : request.root()) {
    const std::string name(name_of(element));
    if (name == "Object") {
      deletions.keys.push_back(key_in(element));
    } else if (name == "Quiet") {
      deletions.quiet = element.text().as_bool();
    } else if (!name.empty()) {
      throw malformed_xml("Delete has an unexpected " + name);
    }
  }
  if (deletions.keys.empty() || deletions.keys.size() > kMaxKeys)
    throw malformed_xml("it must name 1 to 1,000 objects");
  return deletions;
}

}  // namespace

Task<> delete_object(Call& call) {
  const std::vector<std::string> keys{call.key};
  co_await call.services.catalog.delete_objects(call.bucket, keys);
  call.respond({204});
}

Task<> delete_objects(Call& call) {
  Payload payload(call);
  if (!payload.has_checksum() && !call.header("content-md5")) {
    throw Error(Code::invalid_request, "Missing required header for this request: Content-MD5 or x-amz-checksum-*");
  }
  const std::string body = co_await read_text(payload, kMaxXmlBytes);
  const Deletions deletions = parse_deletions(body);
  co_await call.services.catalog.delete_objects(call.bucket, deletions.keys);
  XmlReply reply("DeleteResult");
  if (!deletions.quiet) {
    for (const std::string& key : deletions.keys) reply.add("Deleted").add("Key", key);
  }
  call.respond(reply.response());
}

}  // namespace crowfly::gateway::s3
