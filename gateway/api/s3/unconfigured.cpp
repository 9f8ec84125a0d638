// What tools ask of a bucket, but cannot be set. The answers are S3's for a bucket on which it never has been.

#include "gateway/api/operations.h"
#include "gateway/api/xml.h"

namespace crowfly::gateway::api {
namespace {

Task<> answer_not_found(Call& call, Code code, const char* message) {
  co_await call.services.catalog.objects.find_bucket(call.bucket);
  throw Error(code, message, {{"BucketName", call.bucket}});
}

Task<> answer_empty(Call& call, const char* root) {
  co_await call.services.catalog.objects.find_bucket(call.bucket);
  call.respond(XmlReply(root).response());
}

}  // namespace

Task<> get_bucket_website(Call& call) {
  return answer_not_found(call, Code::no_such_website_configuration,
                          "The specified bucket does not have a website configuration");
}

Task<> get_bucket_replication(Call& call) {
  return answer_not_found(call, Code::replication_configuration_not_found,
                          "The replication configuration was not found");
}

Task<> get_bucket_logging(Call& call) { return answer_empty(call, "BucketLoggingStatus"); }

Task<> get_bucket_notification(Call& call) { return answer_empty(call, "NotificationConfiguration"); }

Task<> get_bucket_accelerate(Call& call) { return answer_empty(call, "AccelerateConfiguration"); }

Task<> get_bucket_request_payment(Call& call) {
  co_await call.services.catalog.objects.find_bucket(call.bucket);
  XmlReply reply("RequestPaymentConfiguration");
  reply.add("Payer", "BucketOwner");
  call.respond(reply.response());
}

}  // namespace crowfly::gateway::api
