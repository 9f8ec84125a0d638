#include <algorithm>

#include "layout/checksum.h"
#include "layout/text.h"
#include "sdk/client/s3/fields.h"
#include "sdk/client/s3/operations.h"
#include "sdk/client/s3/xml.h"

namespace crowfly::client::s3 {
namespace {

constexpr size_t kKeysPerDelete = 1000;

// XML 1.0 has no way to write most control characters, nor U+FFFE and U+FFFF, and parsers differ over blanks.
bool survives_xml(const std::string& key) {
  return std::ranges::none_of(key, [](unsigned char letter) { return letter < ' '; }) && !key.empty() &&
         key.front() != ' ' && key.back() != ' ' && key.find("\xEF\xBF") == std::string::npos;
}

void delete_batch(Service& service, const std::string& bucket, std::span<const std::string* const> keys,
                  DeleteObjectsResult& result) {
  XmlRequest xml("Delete");
  xml->append_child("Quiet").text() = true;
  for (const std::string* key : keys) xml->append_child("Object").append_child("Key").text() = key->c_str();
  const std::string body = xml.text();

  Call call = Call::on_bucket("POST", bucket);
  call.query = {{"delete", ""}};
  call.body = layout::bytes_of(body);
  call.headers["content-md5"] = layout::to_base64(layout::checksum(layout::Algorithm::md5, call.body).digest);
  call.effect = Effect::change;
  const XmlReply reply(service.call(std::move(call)).body, "DeleteResult");
  for (const pugi::xml_node failure : reply->children("Error")) {
    result.failures.push_back(
        {failure.child_value("Key"), failure.child_value("Code"), failure.child_value("Message")});
  }
}

}  // namespace

ObjectInfo head_object(Service& service, const ObjectRequest& request) {
  Call call = Call::on_object("HEAD", request.bucket, request.key);
  call.headers["x-amz-checksum-mode"] = "ENABLED";
  add_headers(call.headers, request.conditions);
  const HttpReply reply = service.call(std::move(call));
  return object_info(reply, parse_number(reply.header("content-length")));
}

void delete_object(Service& service, const ObjectRequest& request) {
  Call call = Call::on_object("DELETE", request.bucket, request.key);
  add_headers(call.headers, request.conditions);
  call.effect = Effect::change;
  service.call(std::move(call));
}

DeleteObjectsResult delete_objects(Service& service, const DeleteObjectsRequest& request) {
  DeleteObjectsResult result;
  std::vector<const std::string*> batch;
  for (const std::string& key : request.keys) {
    if (survives_xml(key)) {
      batch.push_back(&key);
      continue;
    }
    try {
      delete_object(service, {request.bucket, key});
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::service && error.kind() != ErrorKind::invalid_argument) throw;
      result.failures.push_back({key, error.code(), error.what()});
    }
  }
  for (size_t at = 0; at < batch.size(); at += kKeysPerDelete) {
    delete_batch(service, request.bucket, std::span(batch).subspan(at, std::min(kKeysPerDelete, batch.size() - at)),
                 result);
  }
  return result;
}

std::string put_object(Service& service, const PutRequest& request, std::span<const std::byte> bytes) {
  Call call = Call::on_object("PUT", request.bucket, request.key);
  add_headers(call.headers, request.attributes);
  add_headers(call.headers, request.conditions);
  call.headers.emplace(kCrc32cHeader, crc32c_base64(bytes));
  call.body = bytes;
  call.sign_body = false;
  call.effect = Effect::change;
  call.effort.stop = request.stop;
  std::string etag(service.call(std::move(call)).header("etag"));
  service.journal().gateway_write_bytes += bytes.size();
  return etag;
}

}  // namespace crowfly::client::s3
