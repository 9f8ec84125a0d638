#include "gateway/api/encryption.h"
#include "gateway/api/payload.h"
#include "gateway/api/s3/handlers.h"
#include "gateway/api/xml_fields.h"

namespace crowfly::gateway::api {
namespace {

void check_configuration(const std::string& body) {
  const XmlRequest request(body, "ServerSideEncryptionConfiguration");
  const XmlFields rule(XmlFields(request.root(), {"Rule"}).required("Rule"),
                       {"ApplyServerSideEncryptionByDefault", "BucketKeyEnabled"});
  const XmlFields chosen(rule.required("ApplyServerSideEncryptionByDefault"), {"SSEAlgorithm", "KMSMasterKeyID"});
  const std::string algorithm = chosen.word("SSEAlgorithm").value_or("");
  if (is_kms(algorithm)) throw not_implemented("a key management service; use AES256");
  if (algorithm != kAes256) throw malformed_xml("its SSEAlgorithm must be AES256");
  if (!chosen.word("KMSMasterKeyID").value_or("").empty())
    throw Error(Code::invalid_argument, "A KMSMasterKeyID does not go with AES256.");
}

}  // namespace

Task<> get_bucket_encryption(Call& call, const S3Services& /*services*/) {
  if (!call.rules->encrypts) {
    throw bucket_error(call, Code::encryption_configuration_not_found,
                       "The server side encryption configuration was not found");
  }
  XmlReply reply("ServerSideEncryptionConfiguration");
  XmlElement rule = reply.add("Rule");
  rule.add("ApplyServerSideEncryptionByDefault").add("SSEAlgorithm", kAes256);
  rule.add_flag("BucketKeyEnabled", false);
  co_return call.respond(reply.response());
}

Task<> put_bucket_encryption(Call& call, const S3Services& services) {
  const std::string body = co_await read_text(call);
  check_configuration(body);
  auto stored = services.access.put_rule(call.bucket, kEncryptionSetting, std::string(kAes256));
  co_await stored;
  call.respond({200});
}

Task<> delete_bucket_encryption(Call& call, const S3Services& services) {
  auto removed = services.access.put_rule(call.bucket, kEncryptionSetting, std::nullopt);
  co_await removed;
  call.respond({204});
}

}  // namespace crowfly::gateway::api
