#include "gateway/access/policy/policy_check.h"
#include "gateway/access/public_access.h"
#include "gateway/api/payload.h"
#include "gateway/api/s3/handlers.h"
#include "gateway/api/xml.h"

namespace crowfly::gateway::api {

Task<> get_bucket_policy(Call& call, const S3Services& services) {
  auto found = services.objects.get_setting(call.bucket, std::string(kPolicySetting));
  std::optional<std::string> policy = co_await found;
  if (!policy) throw bucket_error(call, Code::no_such_bucket_policy, "The bucket policy does not exist");
  call.respond({200, {{"Content-Type", "application/json"}}, std::move(*policy)});
}

Task<> get_bucket_policy_status(Call& call, const S3Services& /*services*/) {
  if (!call.rules->policy) throw bucket_error(call, Code::no_such_bucket_policy, "The bucket policy does not exist");
  XmlReply reply("PolicyStatus");
  reply.add_flag("IsPublic", call.rules->policy->is_public());
  co_return call.respond(reply.response());
}

Task<> put_bucket_policy(Call& call, const S3Services& services) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string text = co_await read_text(call);
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  const auto policy = access::Policy::for_bucket(text, call.bucket);
  auto named = access::check_policy(policy, std::string_view(call.bucket));
  co_await services.directory.require_known(std::move(named));
  const bool is_public = policy.is_public();
  call.audit_detail = text;
  auto stored =
      services.access.put_rule(call.bucket, kPolicySetting, std::move(text), [is_public](const BucketRules& rules) {
        if (!is_public || !access::PublicAccess::of(rules.public_access).blocks_policies) return;
        throw Error(
            Code::access_denied,
            "Access Denied: the policy is public, and the bucket's public access block has BlockPublicPolicy, as "
            "a new bucket's does. Change or delete the block first.");
      });
  co_await stored;
  call.respond({204});
}

Task<> delete_bucket_policy(Call& call, const S3Services& services) {
  auto removed = services.access.put_rule(call.bucket, kPolicySetting, std::nullopt);
  co_await removed;
  call.respond({204});
}

}  // namespace crowfly::gateway::api
