#include "gateway/access/policy_check.h"
#include "gateway/access/public_access.h"
#include "gateway/api/operations.h"
#include "gateway/api/payload.h"
#include "gateway/api/xml.h"

namespace crowfly::gateway::api {

Task<> get_bucket_policy(Call& call) {
  auto found = call.services.catalog.objects.get_setting(call.bucket, std::string(kPolicySetting));
  std::optional<std::string> policy = co_await found;
  if (!policy)
    throw Error(Code::no_such_bucket_policy, "The bucket policy does not exist", {{"BucketName", call.bucket}});
  call.respond({200, {{"Content-Type", "application/json"}}, std::move(*policy)});
}

Task<> get_bucket_policy_status(Call& call) {
  if (!call.rules->policy)
    throw Error(Code::no_such_bucket_policy, "The bucket policy does not exist", {{"BucketName", call.bucket}});
  XmlReply reply("PolicyStatus");
  reply.add_flag("IsPublic", call.rules->policy->is_public());
  co_return call.respond(reply.response());
}

Task<> put_bucket_policy(Call& call) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  Payload payload(call);
  std::string text = co_await read_text(payload, kMaxXmlBytes);
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  const auto policy = access::Policy::for_bucket(text, call.bucket);
  auto named = access::check_policy(policy, std::string_view(call.bucket));
  co_await call.services.directory.require_known(std::move(named));
  const bool is_public = policy.is_public();
  call.audit_detail = text;
  auto stored = call.services.catalog.access.put_rule(
      call.bucket, kPolicySetting, std::move(text), [is_public](const BucketRules& rules) {
        if (!is_public || !access::PublicAccess::of(rules.public_access).blocks_policies) return;
        throw Error(
            Code::access_denied,
            "Access Denied: the policy is public, and the bucket's public access block has BlockPublicPolicy, as "
            "a new bucket's does. Change or delete the block first.");
      });
  co_await stored;
  call.respond({204});
}

Task<> delete_bucket_policy(Call& call) {
  auto removed = call.services.catalog.access.put_rule(call.bucket, kPolicySetting, std::nullopt);
  co_await removed;
  call.respond({204});
}

}  // namespace crowfly::gateway::api
