// A bucket's ownership controls and public access block. A new bucket has both, so each is stored only once it has been
// changed, and as an empty document once it has been deleted.

#include "gateway/api/acl_headers.h"
#include "gateway/api/payload.h"
#include "gateway/api/s3/handlers.h"
#include "gateway/api/xml_fields.h"
#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

constexpr const char* kOwnershipSetting = "ownership-controls";
constexpr const char* kBlockRoot = "PublicAccessBlockConfiguration";
constexpr const char* kBlockFlags[] = {"BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy",
                                       "RestrictPublicBuckets"};

void check_ownership_controls(const std::string& body) {
  const XmlRequest request(body, "OwnershipControls");
  const XmlFields rule(XmlFields(request.root(), {"Rule"}).required("Rule"), {"ObjectOwnership"});
  if (!check_object_ownership(rule.word("ObjectOwnership").value_or(""))) {
    throw malformed_xml("there is no such ObjectOwnership");
  }
}

// With every flag, those left out being false.
std::string whole_block(const std::string& body) {
  const XmlRequest request(body, kBlockRoot);
  const XmlFields given(request.root(), {kBlockFlags[0], kBlockFlags[1], kBlockFlags[2], kBlockFlags[3]});
  XmlReply reply(kBlockRoot);
  for (const char* flag : kBlockFlags) {
    const std::string value = platform::lower_case(given.word(flag).value_or("false"));
    if (value != "true" && value != "false") throw malformed_xml(std::string(flag) + " must be true or false");
    reply.add(flag, value);
  }
  return reply.response().body;
}

}  // namespace

Task<> get_bucket_ownership_controls(Call& call, const S3Services& services) {
  const auto stored = co_await services.objects.get_setting(call.bucket, kOwnershipSetting);
  if (stored && stored->empty())
    throw bucket_error(call, Code::ownership_controls_not_found, "The bucket ownership controls were not found");
  XmlReply reply("OwnershipControls");
  reply.add("Rule").add("ObjectOwnership", "BucketOwnerEnforced");
  call.respond(reply.response());
}

Task<> put_bucket_ownership_controls(Call& call, const S3Services& services) {
  const std::string body = co_await read_text(call);
  check_ownership_controls(body);
  co_await services.objects.put_setting(call.bucket, kOwnershipSetting, std::nullopt);  // As when it was new.
  call.respond({200});
}

Task<> delete_bucket_ownership_controls(Call& call, const S3Services& services) {
  const std::optional<std::string> deleted = "";
  co_await services.objects.put_setting(call.bucket, kOwnershipSetting, deleted);
  call.respond({204});
}

Task<> get_public_access_block(Call& call, const S3Services& services) {
  auto found = services.objects.get_setting(call.bucket, std::string(kPublicAccessSetting));
  const auto stored = co_await found;
  if (stored && stored->empty()) {
    throw bucket_error(call, Code::no_such_public_access_block_configuration,
                       "The public access block configuration was not found");
  }
  XmlReply when_new(kBlockRoot);
  for (const char* flag : kBlockFlags) when_new.add_flag(flag, true);
  http::Response response = when_new.response();
  if (stored) response.body = *stored;
  call.respond(std::move(response));
}

Task<> put_public_access_block(Call& call, const S3Services& services) {
  const std::string body = co_await read_text(call);
  call.audit_detail = whole_block(body);
  auto stored = services.access.put_rule(call.bucket, kPublicAccessSetting, call.audit_detail);
  co_await stored;
  call.respond({200});
}

Task<> delete_public_access_block(Call& call, const S3Services& services) {
  auto deleted = services.access.put_rule(call.bucket, kPublicAccessSetting, "");
  co_await deleted;
  call.respond({204});
}

}  // namespace crowfly::gateway::api
