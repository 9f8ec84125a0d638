#include "gateway/api/s3/tags.h"

#include "gateway/api/authorise.h"
#include "gateway/api/metadata.h"
#include "gateway/api/object_names.h"
#include "gateway/api/payload.h"
#include "gateway/api/s3/handlers.h"
#include "gateway/api/xml_fields.h"

namespace crowfly::gateway::api {
namespace {

constexpr size_t kMaxBucketTags = 50;
constexpr const char* kBucketSetting = "tags";

Fields parse_tags(pugi::xml_node list, size_t most) {
  Fields tags;
  for (const pugi::xml_node tag : XmlFields(list, {}, {"Tag"}).all("Tag")) tags.push_back(parse_tag(tag));
  return sorted_tags(std::move(tags), most);
}

pugi::xml_node tag_set_of(const XmlRequest& request) {
  return XmlFields(request.root(), {"TagSet"}).required("TagSet");
}

http::Response tagging_response(const Fields& tags) {
  XmlReply reply("Tagging");
  XmlElement set = reply.add("TagSet");
  add_tags(set, tags);
  return reply.response();
}

Task<> set_object_tags(Call& call, const S3Services& services, Fields tags, int status) {
  const ObjectName name = object_named(call);
  const auto version = co_await services.objects.set_tags(name, std::move(tags));
  respond_with_version(call, {status}, version);
}

}  // namespace

Fields parse_object_tagging(const std::string& body) {
  const XmlRequest request(body, "Tagging");
  return parse_tags(tag_set_of(request), kMaxObjectTags);
}

std::pair<std::string, std::string> parse_tag(pugi::xml_node tag) {
  const XmlFields fields(tag, {"Key", "Value"});
  std::string key = text_of(fields.required("Key"));
  std::string value = text_of(fields.required("Value"));
  check_tag(key, value);
  return {std::move(key), std::move(value)};
}

void add_tags(XmlElement& parent, const Fields& tags) {
  for (const auto& [key, value] : tags) {
    XmlElement tag = parent.add("Tag");
    tag.add("Key", key);
    tag.add("Value", value);
  }
}

std::pair<std::string, std::string> bucket_tags_setting(pugi::xml_node list) {
  const Fields tags = parse_tags(list, kMaxBucketTags);
  return {kBucketSetting, tags.empty() ? "" : tagging_response(tags).body};
}

Task<> get_object_tagging(Call& call, const S3Services& services) {
  const Resolved resolved = co_await look_up(services.objects, object_named(call));
  respond_with_version(call, tagging_response(resolved.object.metadata.tags),
                       resolved.bucket.shown(resolved.object.version));
}

Task<> put_object_tagging(Call& call, const S3Services& services) {
  const std::string body = co_await read_text(call);
  const Fields tags = parse_object_tagging(body);
  const ObjectName name = object_named(call);
  const Fields existing = co_await tags_to_judge(call, *call.rules, name);
  Ask ask = on_object("PutObjectTagging", name, existing);
  ask.request_tags = &tags;
  require(call, *call.rules, ask);
  co_await set_object_tags(call, services, tags, 200);
}

Task<> delete_object_tagging(Call& call, const S3Services& services) {
  return set_object_tags(call, services, {}, 204);
}

Task<> get_bucket_tagging(Call& call, const S3Services& services) {
  auto document = co_await services.objects.get_setting(call.bucket, kBucketSetting);
  if (!document || document->empty()) throw bucket_error(call, Code::no_such_tag_set, "The TagSet does not exist");
  call.respond({200, {{"Content-Type", "application/xml"}}, std::move(*document)});
}

Task<> put_bucket_tagging(Call& call, const S3Services& services) {
  const std::string body = co_await read_text(call);
  const auto setting = bucket_tags_setting(tag_set_of(XmlRequest(body, "Tagging")));
  co_await services.objects.put_setting(call.bucket, setting.first, setting.second);
  call.respond({204});
}

Task<> delete_bucket_tagging(Call& call, const S3Services& services) {
  co_await services.objects.put_setting(call.bucket, kBucketSetting, std::nullopt);
  call.respond({204});
}

}  // namespace crowfly::gateway::api
