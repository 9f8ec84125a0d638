#include "gateway/access/decision.h"

#include <fmt/format.h>

namespace crowfly::gateway::access {
namespace {

using Verdict = Policy::Verdict;

bool is_on_the_policy(Action action) {
  return action == Action("GetBucketPolicy") || action == Action("PutBucketPolicy") ||
         action == Action("DeleteBucketPolicy");
}

const Policy* session_policy_of(const Caller* caller) {
  return caller != nullptr && caller->temporary && caller->temporary->policy ? &*caller->temporary->policy : nullptr;
}

// `holds` is given each of the policies that judge the caller in the bucket.
template <class Holds>
bool any_policy(const Caller* caller, const BucketAccess& bucket, const Holds& holds) {
  const Policy* of_session = session_policy_of(caller);
  return (bucket.policy && holds(*bucket.policy)) || (caller != nullptr && caller->policy && holds(*caller->policy)) ||
         (of_session != nullptr && holds(*of_session));
}

// `ask` gives a policy's verdict.
template <class Ask>
bool decide(const Caller* caller, const BucketAccess* bucket, Action action, const Ask& ask) {
  const bool is_own =
      caller != nullptr && (bucket == nullptr || caller->tenant == bucket->tenant || caller->reaches_all_data);
  // So that no policy can lock out those who could mend it, nor give itself away.
  if (is_on_the_policy(action) && (!is_own || caller->role != Role::user)) return is_own;
  // No grant by a bucket makes up for it.
  if (const Policy* policy = session_policy_of(caller); policy != nullptr && ask(*policy) != Verdict::allows)
    return false;
  const Verdict of_key = caller != nullptr && caller->policy ? ask(*caller->policy) : Verdict::allows;
  const Verdict of_bucket = bucket != nullptr && bucket->policy ? ask(*bucket->policy) : Verdict::silent;
  if (of_key == Verdict::denies || of_bucket == Verdict::denies) return false;
  if (is_own) return of_key == Verdict::allows || of_bucket == Verdict::allows;
  return of_key == Verdict::allows && of_bucket != Verdict::silent && !bucket->is_restricted;
}

const Account* account_in(const Caller* caller) { return caller != nullptr ? &caller->account : nullptr; }
std::string_view key_in(const Caller* caller) { return caller != nullptr ? caller->key.id : std::string_view(); }

}  // namespace

Account account_of(const TenantRecord& tenant) {
  const uint64_t number = static_cast<uint64_t>(tenant.id) + 1;
  return {fmt::format("{:012}", number), fmt::format("{:064}", number), tenant.name};
}

std::string arn_of(const Caller& caller) { return "arn:aws:iam::" + caller.account.number + ":user/" + caller.key.id; }

bool allows(const Caller* caller, const BucketAccess* bucket, Action action, std::string_view resource,
            const Facts& facts) {
  const Question question{account_in(caller), key_in(caller), action, resource, facts};
  return decide(caller, bucket, action, [&](const Policy& policy) { return policy.judge(question); });
}

bool denies(const Caller* caller, const BucketAccess& bucket, Action action, std::string_view resource,
            const Facts& facts) {
  const Question question{account_in(caller), key_in(caller), action, resource, facts};
  return any_policy(caller, bucket, [&](const Policy& policy) { return policy.judge(question) == Verdict::denies; });
}

bool could_allow(const Caller* caller, const BucketAccess& bucket, Action action) {
  return decide(caller, &bucket, action,
                [&](const Policy& policy) { return policy.at_best(account_in(caller), key_in(caller), action); });
}

bool asks_about(const Caller* caller, const BucketAccess& bucket, Fact::Kind kind) {
  return any_policy(caller, bucket, [kind](const Policy& policy) { return policy.asks_about(kind); });
}

bool reaches_pool(const Caller& caller, PoolId pool) { return caller.reaches_all_data || caller.pool == pool; }

bool manages(const Caller& caller, std::string_view tenant) {
  const std::string& own = caller.account.name;
  return caller.role == Role::root || (caller.role == Role::admin && (tenant == own || tenant.starts_with(own + '/')));
}

}  // namespace crowfly::gateway::access
