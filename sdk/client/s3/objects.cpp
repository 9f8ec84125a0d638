#include "sdk/client/s3/fields.h"
#include "sdk/client/s3/operations.h"

namespace crowfly::client::s3 {

ObjectInfo head_object(Service& service, const ObjectRequest& request) {
  Call call = Call::on_object("HEAD", request.bucket, request.key, request.version_id);
  call.headers["x-amz-checksum-mode"] = "ENABLED";
  add_customer_key(call.headers, request.customer_key);
  add_headers(call.headers, request.conditions);
  call.retry.stop = request.stop;
  const HttpReply reply = service.ask(call);
  if (reply.status == 405 && !request.version_id.empty()) {
    throw Error(ErrorKind::service, call.subject + ": MethodNotAllowed: it is a delete marker", "MethodNotAllowed",
                405);
  }
  if (!reply.ok()) throw refusal(call.subject, reply);
  check_version(object_url(request.bucket, request.key), request.version_id, reply.header(kVersionHeader));
  return object_info(reply, parse_number(reply.header("content-length")));
}

PutResult put_object(Service& service, const PutRequest& request, std::span<const std::byte> bytes) {
  Call call = Call::on_object("PUT", request.bucket, request.key);
  add_headers(call.headers, request);
  add_checksum(call.headers, layout::Algorithm::crc32c, bytes);
  call.body = bytes;
  call.sign_body = false;
  call.effect = Effect::change;
  call.retry.stop = request.stop;
  const HttpReply reply = service.call(std::move(call));
  service.diagnostics().gateway_write_bytes += bytes.size();
  return {std::string(reply.header("etag")), bytes.size(), Route{}, std::string(reply.header(kVersionHeader)),
          reply.headers};
}

}  // namespace crowfly::client::s3
