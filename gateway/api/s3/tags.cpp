#include "gateway/api/s3/tags.h"

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>

#include "gateway/api/authorise.h"
#include "gateway/api/operations.h"
#include "gateway/api/payload.h"
#include "gateway/api/s3/versions.h"
#include "gateway/api/xml_fields.h"

namespace crowfly::gateway::api {
namespace {

constexpr size_t kMaxObjectTags = 10;
constexpr size_t kMaxBucketTags = 50;
constexpr size_t kMaxKeyLength = 128;
constexpr size_t kMaxValueLength = 256;
constexpr const char* kBucketSetting = "tags";

// S3 counts in UTF-16.
bool is_tag_text(const std::string& text, size_t max_length) {
  const auto is_allowed = [](unsigned char byte) {
    return byte > 0x7F || std::isalnum(byte) != 0 || std::string_view(" +-=._:/@").find(byte) != std::string::npos;
  };
  return std::all_of(text.begin(), text.end(), is_allowed) && legible(text) == text &&
         boost::locale::conv::utf_to_utf<char16_t>(text).size() <= max_length;
}

void check_tag(const std::string& key, const std::string& value) {
  constexpr std::string_view kCharacters = " letters, digits, spaces and + - = . _ : / @";
  if (key.empty() || key.starts_with("aws:") || !is_tag_text(key, kMaxKeyLength)) {
    throw Error(Code::invalid_tag,
                std::string("A tag's key does not start with aws: and is 1 to 128").append(kCharacters),
                {{"TagKey", key}});
  }
  if (!is_tag_text(value, kMaxValueLength)) {
    throw Error(Code::invalid_tag, std::string("A tag's value is up to 256").append(kCharacters), {{"TagKey", key}});
  }
}

Fields checked(Fields tags, size_t most) {
  if (tags.size() > most) throw Error(Code::invalid_tag, "There can be at most " + std::to_string(most) + " tags.");
  std::sort(tags.begin(), tags.end());
  const auto twice = std::adjacent_find(tags.begin(), tags.end(), [](auto& a, auto& b) { return a.first == b.first; });
  if (twice == tags.end()) return tags;
  throw Error(Code::invalid_tag, "Cannot provide multiple Tags with the same key", {{"TagKey", twice->first}});
}

Fields parse_tags(pugi::xml_node list, size_t most) {
  Fields tags;
  for (const pugi::xml_node tag : XmlFields(list, {}, {"Tag"}).all("Tag")) tags.push_back(parse_tag(tag));
  return checked(std::move(tags), most);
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

Task<> set_object_tags(Call& call, Fields tags, int status) {
  const ObjectName name = object_named(call);
  const auto version = co_await call.services.catalog.objects.set_tags(name, std::move(tags));
  http::Response response{status};
  add_version(response.headers, version);
  call.respond(std::move(response));
}

}  // namespace

Fields tags_in(const Fields& headers) {
  const auto given = find(headers, "x-amz-tagging");
  if (!given) return {};
  Fields tags;
  try {
    tags = http::Target::parse(std::string("/?").append(*given)).query;
  } catch (const Error&) {
    throw invalid_argument("x-amz-tagging", *given, "x-amz-tagging must be UTF-8, encoded as a URL's query is.");
  }
  for (const auto& [key, value] : tags) check_tag(key, value);
  return checked(std::move(tags), kMaxObjectTags);
}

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

Task<> get_object_tagging(Call& call) {
  const ObjectName name = object_named(call);
  const Selection all;
  const Resolved resolved = co_await call.services.catalog.objects.resolve(name, all, /*with_layout=*/false);
  http::Response response = tagging_response(resolved.object.metadata.tags);
  add_version(response.headers, resolved.bucket.shown(resolved.object.version));
  call.respond(std::move(response));
}

Task<> put_object_tagging(Call& call) {
  Payload payload(call);
  const std::string body = co_await read_text(payload, kMaxXmlBytes);
  const Fields tags = parse_object_tagging(body);
  const ObjectName name = object_named(call);
  const Fields existing = co_await tags_to_judge(call, *call.rules, name);
  require(call, *call.rules,
          {.action = "PutObjectTagging",
           .key = call.key,
           .version = name.version,
           .existing_tags = &existing,
           .request_tags = &tags});
  co_await set_object_tags(call, tags, 200);
}

Task<> delete_object_tagging(Call& call) { return set_object_tags(call, {}, 204); }

Task<> get_bucket_tagging(Call& call) {
  auto document = co_await call.services.catalog.objects.get_setting(call.bucket, kBucketSetting);
  if (!document || document->empty()) {
    throw Error(Code::no_such_tag_set, "The TagSet does not exist", {{"BucketName", call.bucket}});
  }
  call.respond({200, {{"Content-Type", "application/xml"}}, std::move(*document)});
}

Task<> put_bucket_tagging(Call& call) {
  Payload payload(call);
  const std::string body = co_await read_text(payload, kMaxXmlBytes);
  const auto setting = bucket_tags_setting(tag_set_of(XmlRequest(body, "Tagging")));
  co_await call.services.catalog.objects.put_setting(call.bucket, setting.first, setting.second);
  call.respond({204});
}

Task<> delete_bucket_tagging(Call& call) {
  co_await call.services.catalog.objects.put_setting(call.bucket, kBucketSetting, std::nullopt);
  call.respond({204});
}

}  // namespace crowfly::gateway::api
