#include "gateway/api/encryption.h"
#include "gateway/api/payload.h"
#include "gateway/api/s3/handlers.h"
#include "gateway/api/xml_fields.h"

namespace crowfly::gateway::api {
namespace {

using access::EncryptionRule;

constexpr const char* kDefaultElement = "ApplyServerSideEncryptionByDefault";
constexpr const char* kBlockedElement = "BlockedEncryptionTypes";

void check_default(pugi::xml_node element) {
  const XmlFields chosen(element, {"SSEAlgorithm", "KMSMasterKeyID"});
  const std::string algorithm = chosen.word("SSEAlgorithm").value_or("");
  if (is_kms(algorithm)) throw not_implemented("a key management service; use AES256");
  if (algorithm != kAes256) throw malformed_xml("its SSEAlgorithm must be AES256");
  if (!chosen.word("KMSMasterKeyID").value_or("").empty())
    throw Error(Code::invalid_argument, "A KMSMasterKeyID does not go with AES256.");
}

std::string_view blocked_in(pugi::xml_node element) {
  std::string_view blocked;
  for (const pugi::xml_node type : XmlFields(element, {}, {"EncryptionType"}).all("EncryptionType")) {
    const std::string text = text_of(type);
    if (text != EncryptionRule::kCustomerKeys && text != EncryptionRule::kNothing)
      throw malformed_xml("an EncryptionType must be SSE-C or NONE");
    if (!blocked.empty() && blocked != text) throw malformed_xml("it blocks both SSE-C and NONE");
    blocked = text == EncryptionRule::kNothing ? EncryptionRule::kNothing : EncryptionRule::kCustomerKeys;
  }
  return blocked;
}

// A rule that names no default leaves it as it was.
EncryptionRule parse_encryption_rule(const std::string& body, bool encrypted) {
  const XmlRequest request(body, "ServerSideEncryptionConfiguration");
  const XmlFields fields(XmlFields(request.root(), {"Rule"}).required("Rule"),
                         {kDefaultElement, "BucketKeyEnabled", kBlockedElement});
  if (fields.size() == 0) throw malformed_xml("its Rule is empty");
  if (fields.has(kDefaultElement)) check_default(fields.required(kDefaultElement));
  EncryptionRule rule{encrypted || fields.has(kDefaultElement),
                      fields.choice("BucketKeyEnabled", "true", "false").value_or(false)};
  if (fields.has(kBlockedElement)) rule.blocked = blocked_in(fields.required(kBlockedElement));
  return rule;
}

}  // namespace

Task<> get_bucket_encryption(Call& call, const S3Services& /*services*/) {
  const EncryptionRule& set = call.rules->encryption;
  if (!call.rules->encrypts && set.setting().empty()) {
    throw bucket_error(call, Code::encryption_configuration_not_found,
                       "The server side encryption configuration was not found");
  }
  XmlReply reply("ServerSideEncryptionConfiguration");
  XmlElement rule = reply.add("Rule");
  if (call.rules->encrypts) rule.add(kDefaultElement).add("SSEAlgorithm", kAes256);
  rule.add_flag("BucketKeyEnabled", set.has_bucket_key);
  if (!set.blocked.empty()) rule.add(kBlockedElement).add("EncryptionType", set.blocked);
  co_return call.respond(reply.response());
}

Task<> put_bucket_encryption(Call& call, const S3Services& services) {
  const std::string body = co_await read_text(call);
  call.audit_detail = parse_encryption_rule(body, call.rules->encryption.encrypts).setting();
  auto stored = services.access.put_rule(call.bucket, kEncryptionSetting, call.audit_detail);
  co_await stored;
  call.respond({200});
}

Task<> delete_bucket_encryption(Call& call, const S3Services& services) {
  auto removed = services.access.put_rule(call.bucket, kEncryptionSetting, std::nullopt);
  co_await removed;
  call.respond({204});
}

}  // namespace crowfly::gateway::api
