#include "platform/text.h"
#include "sdk/client/s3/fields.h"
#include "sdk/client/s3/operations.h"
#include "sdk/client/s3/xml.h"

namespace crowfly::client::s3 {
namespace {

void put_subresource(Service& service, Call call, const char* name, const XmlRequest& xml) {
  const std::string body = xml.text();
  call.query.emplace_back(name, "");
  call.body = platform::bytes_of(body);
  add_content_md5(call.headers, call.body);
  call.effect = Effect::change;
  service.call(std::move(call));
}

}  // namespace

Tags get_object_tagging(Service& service, const GetTaggingRequest& request) {
  Call call = Call::on_object("GET", request.bucket, request.key, request.version_id);
  call.query.emplace_back("tagging", "");
  const XmlReply reply(service.call(std::move(call)).body, "Tagging");
  Tags tags;
  for (const pugi::xml_node tag : reply->child("TagSet").children("Tag")) {
    tags.emplace(tag.child_value("Key"), tag.child_value("Value"));
  }
  return tags;
}

void put_object_tagging(Service& service, const PutTaggingRequest& request) {
  XmlRequest xml("Tagging");
  pugi::xml_node set = xml->append_child("TagSet");
  for (const auto& [key, value] : request.tags) {
    // It would end the text early, and another tag would be stored.
    if ((key + value).find('\0') != std::string::npos) {
      throw Error(ErrorKind::invalid_argument, object_url(request.bucket, request.key) + ": a tag holds a NUL");
    }
    pugi::xml_node tag = set.append_child("Tag");
    tag.append_child("Key").text() = key.c_str();
    tag.append_child("Value").text() = value.c_str();
  }
  put_subresource(service, Call::on_object("PUT", request.bucket, request.key, request.version_id), "tagging", xml);
}

void put_object_retention(Service& service, const RetentionRequest& request) {
  XmlRequest xml("Retention");
  if (const RetentionText retention = retention_text(request.mode, request.retain_until); !retention.mode.empty()) {
    xml->append_child("Mode").text() = retention.mode.c_str();
    xml->append_child("RetainUntilDate").text() = retention.retain_until.c_str();
  }
  Call call = Call::on_object("PUT", request.bucket, request.key, request.version_id);
  if (request.bypass_governance) call.headers.emplace(kBypassHeader, "true");
  put_subresource(service, std::move(call), "retention", xml);
}

void put_object_legal_hold(Service& service, const LegalHoldRequest& request) {
  XmlRequest xml("LegalHold");
  xml->append_child("Status").text() = request.on ? "ON" : "OFF";
  put_subresource(service, Call::on_object("PUT", request.bucket, request.key, request.version_id), "legal-hold", xml);
}

}  // namespace crowfly::client::s3
