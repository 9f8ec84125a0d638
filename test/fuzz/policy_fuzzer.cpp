// Bucket and key policies. The input is a line with the value of every fact, and a policy.

#include "gateway/access/policy/policy_check.h"
#include "test/fuzz/fuzzer.h"

namespace crowfly::fuzz {
namespace {

using namespace gateway;
using namespace gateway::access;
using Verdict = Policy::Verdict;

constexpr std::string_view kBucket = "bucket";
constexpr std::array<Action, 4> kActions{"GetObject", "PutObject", "ListBucket", "DeleteBucket"};

template <class Work>
bool passes(const Work& work) try {
  work();
  return true;
} catch (const Error& error) {
  require(error.code() == Code::malformed_policy, "a bad policy is refused as one");
  return false;
}

std::string filled(std::string pattern) {
  std::ranges::replace_if(pattern, [](char letter) { return letter == '*' || letter == '?'; }, 'k');
  return pattern;
}

// A Deny without conditions or Not elements that passed the check denies a request that is made from its own words.
void check_denies(const Policy& policy, const Policy::Statement& statement, const Facts& facts) {
  if (!statement.denies || !statement.conditions.empty() || statement.is_for_other_principals ||
      statement.is_for_other_resources || std::ranges::any_of(statement.resources, &Pattern::varies)) {
    return;
  }
  const Policy::Principal& principal = statement.principals.at(0);
  const Account account{principal.account, principal.account, principal.account};
  const std::string bucket(kBucket);
  Strings objects;
  for (const Pattern& resource : statement.resources) {
    const std::string& pattern = resource.outline();
    objects.push_back(bucket + '/' + filled(pattern));
    const size_t slash = pattern.find('/');
    if (slash != pattern.npos && slash + 1 < pattern.size()) objects.push_back(bucket + filled(pattern.substr(slash)));
  }
  for (const Action action : kActions) {
    if (std::ranges::count(statement.listed_actions, Policy::Actions().set(action.index())) == 0) continue;
    const auto is_denied = [&](const std::string& resource) {
      return policy.judge({&account, principal.access_key, action, resource, facts}) == Verdict::denies;
    };
    require(is_on_objects(action.name()) ? std::ranges::any_of(objects, is_denied) : is_denied(bucket),
            "each action that an accepted Deny names is denied on some resource");
  }
}

bool try_as(std::optional<std::string_view> bucket, std::string_view text, const Facts& facts) {
  Policy policy;
  if (!passes([&] { policy = bucket ? Policy::for_bucket(text, *bucket) : Policy::for_key(text); })) return false;
  const Account account{"000000000002", std::string(63, '0') + '2', "team"};
  for (const Action action : kActions) {
    for (const Account* caller : std::array<const Account*, 2>{&account, nullptr}) {
      const Verdict verdict = policy.judge({caller, caller != nullptr ? "KEY" : "", action, "bucket/key", facts});
      require(verdict == Verdict::denies || verdict <= policy.at_best(caller, caller != nullptr ? "KEY" : "", action),
              "no request is allowed more than the policy's best");
    }
  }
  if (!passes([&] { check_policy(policy, bucket); })) return false;
  if (!bucket) return true;
  for (const Policy::Statement& statement : policy.statements()) check_denies(policy, statement, facts);
  return true;
}

}  // namespace

bool run(std::string_view bytes) {
  Input input(bytes);
  const std::string value(input.until("\n"));
  const Facts facts = [&value](const Fact&) { return value.empty() ? Strings() : Strings{value}; };
  const Fenced text(input.rest());
  return try_as(kBucket, text.view(), facts) || try_as(std::nullopt, text.view(), facts);
}

Strings seeds() {
  const auto seed = [](const std::string& value, const std::string& statement) {
    return value + "\n" + R"({"Version":"2012-10-17","Statement":[{)" + statement + "}]}";
  };
  const std::string denies_all = R"("Effect":"Deny","Principal":"*","Action":"s3:*","Resource":"*","Condition":)";
  return {
      seed("",
           R"("Effect":"Deny","Principal":{"AWS":["arn:aws:iam::team:user/KEY","000000000002"]},)"
           R"("Action":["s3:GetObject","s3:ListBucket"],"Resource":["arn:aws:s3:::b?c*","arn:aws:s3:::bucket/k*"])"),
      seed("", R"("Effect":"Deny","NotPrincipal":{"AWS":"arn:aws:iam::team:root"},"NotAction":"s3:Get*",)"
               R"("NotResource":"arn:aws:s3:::bucket/a/*")"),
      seed("a/b", R"("Effect":"Allow","Action":"s3:List*","Resource":"arn:aws:s3:::buc*",)"
                  R"("Condition":{"StringLike":{"s3:prefix":"a/*"},"NumericLessThan":{"s3:max-keys":10}})"),
      seed("KEY", R"("Effect":"Allow","Action":["s3:*","s3:RestoreObject","kms:Decrypt"],)"
                  R"("Resource":["arn:aws:s3:::bucket","arn:aws:s3:::bucket/${aws:username, 'x'}/${*}*"],)"
                  R"("Condition":{"StringEqualsIgnoreCase":{"s3:prefix":"${aws:userid}/"}})"),
      seed("10.0.0.1", denies_all + R"({"NotIpAddress":{"aws:SourceIp":["10.0.0.0/8","2001:db8::/32"]}})"),
      seed("86400", denies_all + R"({"DateGreaterThan":{"aws:CurrentTime":"2027-01-31T12:00:00Z"}})"),
      seed("false", denies_all + R"({"Bool":{"aws:SecureTransport":false},"Null":{"s3:VersionId":"false"}})"),
      seed("a", denies_all + R"({"ArnEquals":{"aws:PrincipalArn":"arn:aws:iam::000000000002:user/KEY"},)"
                             R"("ForAnyValue:StringEqualsIfExists":{"s3:RequestObjectTagKeys":["a","b"]}})")};
}

Strings dictionary() {
  return {"Not",
          "IfExists",
          "IgnoreCase",
          "ForAllValues:",
          "CanonicalUser",
          "s3:PutObject",
          "s3:DeleteBucket",
          "s3:ListAllMyBuckets",
          "aws:PrincipalAccount",
          "aws:username",
          "s3:authType",
          "s3:ExistingObjectTag/",
          "s3:x-amz-copy-source",
          "s3:x-amz-server-side-encryption",
          "s3://",
          "::ffff:",
          "${",
          "\\u0000",
          "1e999",
          "[[[[[[[[",
          "/*",
          "*?*"};
}

}  // namespace crowfly::fuzz
