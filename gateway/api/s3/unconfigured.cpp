// Features of a bucket that are not built. Tools may read them, and may turn them off.

#include "gateway/api/payload.h"
#include "gateway/api/s3/handlers.h"
#include "gateway/api/xml_fields.h"

namespace crowfly::gateway::api {
namespace {

constexpr const char* kAccelerateSetting = "accelerate";

Task<> accept_if_empty(Call& call, const char* root, const char* feature) {
  const std::string body = co_await read_text(call);
  const XmlRequest request(body, root);
  for (const pugi::xml_node child : request.root()) {
    if (!name_of(child).empty()) throw not_implemented(feature);
  }
  call.respond({200});
}

// Of a document that has one field. It refuses the value that turns the feature on.
bool is_turned_off(const std::string& body, const char* root, const char* field, const char* on, const char* off,
                   const char* feature) {
  const XmlRequest request(body, root);
  const auto is_on = XmlFields(request.root(), {field}).choice(field, on, off);
  if (is_on.value_or(false)) throw not_implemented(feature);
  return is_on.has_value();
}

}  // namespace

Task<> delete_unconfigured(Call& call, const S3Services& /*services*/) { co_return call.respond({204}); }

Task<> get_bucket_website(Call& call, const S3Services& /*services*/) {
  throw bucket_error(call, Code::no_such_website_configuration,
                     "The specified bucket does not have a website configuration");
}

Task<> get_bucket_replication(Call& call, const S3Services& /*services*/) {
  throw bucket_error(call, Code::replication_configuration_not_found, "The replication configuration was not found");
}

Task<> get_bucket_logging(Call& call, const S3Services& /*services*/) {
  co_return call.respond(XmlReply("BucketLoggingStatus").response());
}

Task<> put_bucket_logging(Call& call, const S3Services& /*services*/) {
  return accept_if_empty(call, "BucketLoggingStatus", "server access logs");
}

Task<> get_bucket_notification(Call& call, const S3Services& /*services*/) {
  co_return call.respond(XmlReply("NotificationConfiguration").response());
}

Task<> put_bucket_notification(Call& call, const S3Services& /*services*/) {
  return accept_if_empty(call, "NotificationConfiguration", "notifications");
}

Task<> get_bucket_accelerate(Call& call, const S3Services& services) {
  const auto status = co_await services.objects.get_setting(call.bucket, kAccelerateSetting);
  XmlReply reply("AccelerateConfiguration");
  if (status) reply.add("Status", *status);
  call.respond(reply.response());
}

Task<> put_bucket_accelerate(Call& call, const S3Services& services) {
  const std::string body = co_await read_text(call);
  std::optional<std::string> status;
  if (is_turned_off(body, "AccelerateConfiguration", "Status", "Enabled", "Suspended", "transfer acceleration"))
    status = "Suspended";
  co_await services.objects.put_setting(call.bucket, kAccelerateSetting, status);
  call.respond({200});
}

Task<> get_bucket_request_payment(Call& call, const S3Services& /*services*/) {
  XmlReply reply("RequestPaymentConfiguration");
  reply.add("Payer", "BucketOwner");
  co_return call.respond(reply.response());
}

Task<> put_bucket_request_payment(Call& call, const S3Services& /*services*/) {
  const std::string body = co_await read_text(call);
  if (!is_turned_off(body, "RequestPaymentConfiguration", "Payer", "Requester", "BucketOwner", "Requester Pays"))
    throw malformed_xml("it has no Payer");
  call.respond({200});
}

}  // namespace crowfly::gateway::api
