// What tools ask of a bucket, but cannot be set. The answers are S3's for a bucket on which it never has been.

#include "gateway/api/s3/handlers.h"
#include "gateway/api/xml.h"

namespace crowfly::gateway::api {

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

Task<> get_bucket_notification(Call& call, const S3Services& /*services*/) {
  co_return call.respond(XmlReply("NotificationConfiguration").response());
}

Task<> get_bucket_accelerate(Call& call, const S3Services& /*services*/) {
  co_return call.respond(XmlReply("AccelerateConfiguration").response());
}

Task<> get_bucket_request_payment(Call& call, const S3Services& /*services*/) {
  XmlReply reply("RequestPaymentConfiguration");
  reply.add("Payer", "BucketOwner");
  co_return call.respond(reply.response());
}

}  // namespace crowfly::gateway::api
