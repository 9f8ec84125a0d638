#include <algorithm>

#include "platform/text.h"
#include "sdk/client/s3/fields.h"
#include "sdk/client/s3/operations.h"
#include "sdk/client/s3/xml.h"

namespace crowfly::client::s3 {
namespace {

constexpr size_t kKeysPerDelete = 1000;

// XML 1.0 has no way to write most control characters, nor U+FFFE and U+FFFF, and parsers differ over blanks.
bool survives_xml(const std::string& text) {
  return std::ranges::none_of(text, [](unsigned char letter) { return letter < ' '; }) && !text.starts_with(' ') &&
         !text.ends_with(' ') && text.find("\xEF\xBF") == std::string::npos;
}

bool fits_batch(const ObjectToDelete& object) {
  return !object.key.empty() && survives_xml(object.key) && survives_xml(object.version_id) &&
         survives_xml(object.if_match);
}

void delete_batch(Service& service, const DeleteObjectsRequest& request, std::span<const ObjectToDelete> objects,
                  DeleteObjectsResult& result) {
  XmlRequest xml("Delete");
  for (const ObjectToDelete& object : objects) {
    pugi::xml_node node = xml->append_child("Object");
    node.append_child("Key").text() = object.key.c_str();
    if (!object.version_id.empty()) node.append_child("VersionId").text() = object.version_id.c_str();
    if (!object.if_match.empty()) node.append_child("ETag").text() = object.if_match.c_str();
  }
  const std::string body = xml.text();

  Call call = Call::on_bucket("POST", request.bucket);
  call.query = {{"delete", ""}};
  call.body = platform::bytes_of(body);
  add_content_md5(call.headers, call.body);
  if (request.bypass_governance) call.headers.emplace(kBypassHeader, "true");
  call.effect = Effect::change;
  const XmlReply reply(service.call(std::move(call)).body, "DeleteResult");
  for (const pugi::xml_node failure : reply->children("Error")) {
    result.failures.push_back({failure.child_value("Key"), failure.child_value("Code"), failure.child_value("Message"),
                               failure.child_value("VersionId")});
  }
  for (const pugi::xml_node deleted : reply->children("Deleted")) {
    const char* id = deleted.child("VersionId").empty() ? "DeleteMarkerVersionId" : "VersionId";
    result.deleted.push_back(
        {deleted.child_value("Key"), deleted.child_value(id), deleted.child("DeleteMarker").text().as_bool()});
  }
}

void delete_alone(Service& service, const DeleteObjectsRequest& request, const ObjectToDelete& object,
                  DeleteObjectsResult& result) try {
  const ObjectRequest alone{request.bucket, object.key, Conditions{object.if_match}, object.version_id};
  const DeleteResult deleted = delete_object(service, alone, {request.bypass_governance});
  result.deleted.push_back({object.key, deleted.version_id, deleted.delete_marker});
} catch (const Error& error) {
  if (error.kind() != ErrorKind::service && error.kind() != ErrorKind::invalid_argument) throw;
  result.failures.push_back({object.key, error.code(), error.what(), object.version_id});
}

}  // namespace

DeleteResult delete_object(Service& service, const ObjectRequest& request, const DeleteOptions& options) {
  Call call = Call::on_object("DELETE", request.bucket, request.key, request.version_id);
  add_headers(call.headers, request.conditions);
  if (options.bypass_governance) call.headers.emplace(kBypassHeader, "true");
  call.effect = Effect::change;
  const HttpReply reply = service.call(std::move(call));
  return {std::string(reply.header(kVersionHeader)), reply.header("x-amz-delete-marker") == "true"};
}

DeleteObjectsResult delete_objects(Service& service, const DeleteObjectsRequest& request) {
  DeleteObjectsResult result;
  std::vector<ObjectToDelete> batch;
  const auto add = [&](const ObjectToDelete& object) {
    if (!fits_batch(object)) return delete_alone(service, request, object, result);
    batch.push_back(object);
    if (batch.size() < kKeysPerDelete) return;
    delete_batch(service, request, batch, result);
    batch.clear();
  };
  for (const std::string& key : request.keys) add({key});
  for (const ObjectToDelete& object : request.objects) add(object);
  if (!batch.empty()) delete_batch(service, request, batch, result);
  return result;
}

}  // namespace crowfly::client::s3
