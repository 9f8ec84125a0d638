#include <fnmatch.h>

#include <map>
#include <random>

#include "gateway/access/decision.h"
#include "gateway/access/policy/wildcard.h"
#include "test/support/catch.h"

namespace crowfly::gateway::access {
namespace {

using Values = std::vector<std::string>;

std::string document(const std::string& statements) {
  return R"({"Version":"2012-10-17","Statement":[)" + statements + "]}";
}

std::string statement(const std::string& effect, const std::string& principal, const std::string& more = "") {
  return R"({"Effect":")" + effect + R"(","Action":"s3:GetObject","Resource":"arn:aws:s3:::b/*")" +
         (principal.empty() ? "" : R"(,"Principal":)" + principal) + more + "}";
}

Policy conditional(const std::string& condition) {
  return Policy::for_bucket(document(statement("Allow", R"("*")", R"(,"Condition":)" + condition)), "b");
}

bool holds(const std::string& condition, const Values& values) {
  const Facts facts = [&](const Fact&) { return values; };
  return conditional(condition).judge({nullptr, "", "GetObject", "b/k", facts}) == Policy::Verdict::allows;
}

Caller key_of(uint64_t tenant, const std::string& name, const std::string& policy = "") {
  Caller caller{.key = {"KEY" + name, ""}, .tenant = TenantId{tenant}, .account = account_of({TenantId{tenant}, name})};
  if (!policy.empty()) caller.policy = Policy::for_key(document(policy));
  return caller;
}

bool may_get(const Caller* caller, const std::string& bucket_policy, bool is_restricted = false) {
  BucketAccess bucket{.name = "b", .tenant = TenantId{1}, .is_restricted = is_restricted};
  if (!bucket_policy.empty()) bucket.policy = Policy::for_bucket(document(bucket_policy), "b");
  const bool is_allowed = allows(caller, &bucket, "GetObject", "b/k", [](const Fact&) { return Values(); });
  CHECK((could_allow(caller, bucket, "GetObject") || !is_allowed));
  return is_allowed;
}

}  // namespace

TEST_CASE("wildcards match as the C library's do") {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  const auto text_of = [&](std::string_view letters) {
    std::string text(random() % 8, ' ');
    for (char& letter : text) letter = letters[random() % letters.size()];
    return text;
  };
  for (int round = 0; round < 50'000; ++round) {
    const std::string pattern = text_of("aab/*?");
    const std::string text = text_of("aab/");
    if (matches(pattern, text) != (fnmatch(pattern.c_str(), text.c_str(), 0) == 0)) FAIL(pattern << " on " << text);
  }
  CHECK((matches("a?c", "a日c") && matches("*?c", "日c") && matches("*x?y*", "-xéy-") && !matches("a??c", "a日c") &&
         !matches("*??", "日")));
}

TEST_CASE("what a variable stands for is never a wildcard") {
  const auto match = [](const char* pattern, const char* text, const Values& found, bool has_wildcards = true) {
    return Pattern(pattern, has_wildcards).matches(text, [&](const Fact&) { return found; });
  };
  CHECK((match("${aws:userid}/*", "a*/b?", {"a*"}) && !match("${aws:userid}/*", "ab/c", {"a*"})));
  CHECK((match("${*}${?}${$}?", "*?$*", {}) && !match("${*}", "a", {}) && !match("${?}", "a", {})));
  CHECK((!match("*${aws:userid}*", "a", {}) && match("${aws:userid, 'a'}", "a", {}) &&
         !match("${aws:userid, '*'}", "a", {})));
  CHECK((match("${aws:userid}*", "a*", {"a"}, false) && !match("${aws:userid}*", "ab", {"a"}, false)));
  CHECK((holds(R"({"StringEqualsIgnoreCase":{"s3:prefix":"${aws:userid}"}})", {"aB"}) &&
         !holds(R"({"StringNotLike":{"s3:prefix":["x","${aws:userid}"]}})", {"a"})));
  CHECK(conditional(R"({"StringEquals":{"aws:userid":"${aws:userid}"}})").is_public());
}

TEST_CASE("conditions hold as AWS documents, on values that are there and that are not") {
  struct Case {
    std::string condition;
    std::map<Values, bool> expected;
  };
  const Case cases[] = {
      {R"({"StringEquals":{"s3:prefix":["a","b"]}})", {{Values{"b"}, true}, {Values{"B"}, false}, {Values{}, false}}},
      {R"({"StringNotEquals":{"s3:prefix":["a","b"]}})", {{Values{"b"}, false}, {Values{"c"}, true}, {Values{}, true}}},
      {R"({"StringEqualsIgnoreCase":{"S3:Prefix":"aB"}})", {{Values{"Ab"}, true}, {Values{"A"}, false}}},
      {R"({"StringLikeIfExists":{"aws:Referer":"http://a/*"}})",
       {{Values{"http://a/x"}, true}, {Values{"x"}, false}, {Values{}, true}}},
      {R"({"StringNotLike":{"aws:Referer":"a*"}})", {{Values{"ab"}, false}, {Values{"b"}, true}}},
      {R"({"NumericLessThanEquals":{"s3:max-keys":10}})",
       {{Values{"10"}, true}, {Values{"9"}, true}, {Values{"11"}, false}, {Values{"x"}, false}, {Values{}, false}}},
      {R"({"NumericNotEquals":{"s3:max-keys":"10"}})", {{Values{"10"}, false}, {Values{"9"}, true}}},
      {R"({"DateGreaterThan":{"aws:CurrentTime":"1970-01-02T01:00:00+01:00"}})",
       {{Values{"86400"}, false}, {Values{"86401"}, true}}},
      {R"({"DateLessThan":{"aws:CurrentTime":"1970-01-02"}})", {{Values{"86399"}, true}, {Values{"86400"}, false}}},
      {R"({"Bool":{"aws:SecureTransport":false}})", {{Values{"false"}, true}, {Values{"true"}, false}}},
      {R"({"IpAddress":{"aws:SourceIp":["10.1.0.0/17","2001:db8::/32"]}})",
       {{Values{"10.1.127.9"}, true},
        {Values{"10.1.128.0"}, false},
        {Values{"2001:db8::1"}, true},
        {Values{"32.1.13.184"}, false}}},
      {R"({"NotIpAddress":{"aws:SourceIp":"10.0.0.1"}})", {{Values{"10.0.0.1"}, false}, {Values{"10.0.0.2"}, true}}},
      {R"({"Null":{"s3:x-amz-server-side-encryption":"true"}})", {{Values{}, true}, {Values{"AES256"}, false}}},
      {R"({"ForAllValues:StringEquals":{"s3:RequestObjectTagKeys":["a","b"]}})",
       {{Values{"a", "b"}, true}, {Values{"a", "c"}, false}, {Values{}, true}}},
      {R"({"ForAnyValue:StringNotEquals":{"s3:RequestObjectTagKeys":["a"]}})",
       {{Values{"a", "c"}, true}, {Values{"a"}, false}, {Values{}, false}}},
      {R"({"StringLike":{"s3:prefix":"a*","s3:delimiter":"*b"}})", {{Values{"ab"}, true}, {Values{"a"}, false}}},
  };
  for (const Case& one : cases) {
    for (const auto& outcome : one.expected) {
      CAPTURE(one.condition, outcome.first);
      CHECK(holds(one.condition, outcome.first) == outcome.second);
    }
  }
}

TEST_CASE("a policy with anything that would not be evaluated is refused, and the cause is named") {
  const std::string everyone = R"("*")";
  const auto with_condition = [&](const std::string& text) {
    return document(statement("Deny", everyone, R"(,"Condition":)" + text));
  };
  const std::pair<std::string, std::string> cases[] = {
      {"", "not valid JSON"},
      {"[]", "must be an object"},
      {document(""), "no Statement"},
      {std::string(9'000, '['), "too deeply"},
      {R"({"Version":"2012-10-18","Statement":[]})", "Version"},
      {document(statement("allow", everyone)), "Effect"},
      {document(statement("Deny", everyone, R"(,"Effect":"Allow")")), "Effect twice"},
      {document(statement("Allow", everyone, R"(,"Conditions":{})")), "cannot have Conditions"},
      {document(statement("Allow", everyone, R"(,"NotAction":"s3:*")")), "one of Action and NotAction"},
      {document(statement("Allow", "")), "one of Principal"},
      {document(statement("Allow", "", R"(,"NotPrincipal":"*")")), "only with Deny"},
      {document(statement("Allow", R"({"Service":"s3.amazonaws.com"})")), "cannot have Service"},
      {document(statement("Allow", R"({"AWS":[]})")), "empty list"},
      {document(statement("Allow", R"({"AWS":"arn:aws:iam:::root"})")), "the principal"},
      {document(statement("Allow", R"({"AWS":"arn:aws:iam::a:role/x"})")), "the principal"},
      {document(R"({"Effect":"Deny","Principal":"*","Action":"s3:GetObjects","Resource":"*"})"), "s3:GetObjects"},
      {document(R"({"Effect":"Deny","Principal":"*","Action":"*","Resource":"b/*"})"), "arn:aws:s3:::BUCKET"},
      {document(R"({"Effect":"Deny","Principal":"*","Action":"*","Resource":"arn:aws:s3:::c/*"})"),
       "not in this bucket"},
      {document(R"({"Effect":"Deny","Principal":"*","Action":"*","Resource":"arn:aws:s3:::b/${aws:referer}"})"),
       "${aws:referer}"},
      {document(R"({"Effect":"Deny","Principal":"*","Action":"*","Resource":"arn:aws:s3:::b/${aws:userid"})"),
       "lacks its }"},
      {R"({"Statement":{"Effect":"Deny","Principal":"*","Action":"*","Resource":"arn:aws:s3:::b/${aws:userid}"}})",
       "needs the Version"},
      {document(R"({"Effect":"Allow","Principal":"*","Action":"kms:Decrypt","Resource":"*"})"), "kms:Decrypt"},
      {document(statement("Allow", R"({"AWS":"arn:aws:iam::a:user/${aws:userid}"})")), "the principal"},
      {with_condition(R"({"NumericEquals":{"s3:max-keys":"${aws:userid}"}})"), "a number"},
      {with_condition(R"({"StringEquals":{"aws:SourceVpc":"x"}})"), "aws:SourceVpc"},
      {with_condition(R"({"BinaryEquals":{"s3:prefix":"x"}})"), "BinaryEquals"},
      {with_condition(R"({"IpAddress":{"aws:SourceIp":"10.0.0.0/33"}})"), "10.0.0.0/33"},
      {with_condition(R"({"StringEquals":{"aws:SourceIp":"10.0.0.0/8"}})"), "does not apply"},
      {with_condition(R"({"DateLessThan":{"aws:CurrentTime":"soon"}})"), "a date"},
      {with_condition(R"({"Bool":{"aws:SecureTransport":"no"}})"), "true or false"},
      {with_condition(R"({"StringLike":{"aws:Referer":"*)" + std::string(300, '?') + R"(*"}})"), "256 bytes"},
      {with_condition(R"({"StringLike":{"aws:Referer":")" + std::string(21'000, 'a') + R"("}})"), "20 KiB"},
  };
  for (const auto& one : cases) CHECK_THROWS_WITH(Policy::for_bucket(one.first, "b"), has_text(one.second));
  CHECK_THROWS_WITH(Policy::for_key(document(statement("Allow", everyone))), has_text("no Principal"));
}

TEST_CASE("a policy for everyone is public, unless a condition fixes who") {
  CHECK(conditional("{}").is_public());
  CHECK(conditional(R"({"StringLike":{"aws:Referer":"x"}})").is_public());
  CHECK(conditional(R"({"IpAddress":{"aws:SourceIp":["10.0.0.0/8","0.0.0.0/1"]}})").is_public());
  CHECK(conditional(R"({"NotIpAddress":{"aws:SourceIp":"10.0.0.0/8"}})").is_public());
  CHECK(conditional(R"({"StringLike":{"aws:PrincipalArn":"arn:*"}})").is_public());
  CHECK(!conditional(R"({"IpAddress":{"aws:SourceIp":"10.0.0.0/8"}})").is_public());
  CHECK(!conditional(R"({"StringEquals":{"aws:PrincipalAccount":"000000000002"}})").is_public());
  CHECK(!Policy::for_bucket(document(statement("Deny", R"("*")")), "b").is_public());
}

TEST_CASE("a bucket's policy and a key's are weighed together as in AWS") {
  const std::string allow = statement("Allow", "");
  const std::string other = R"({"Effect":"Allow","Action":"s3:PutObject","Resource":"*"})";
  const auto grant = [](const std::string& arn, const char* effect = "Allow") {
    return statement(effect, R"({"AWS":")" + arn + R"("})");
  };
  const Caller own = key_of(1, "own");
  const Caller limited = key_of(1, "own", other);
  const Caller guest = key_of(2, "guest");
  const Caller limited_guest = key_of(2, "guest", other);
  const Caller denied = key_of(1, "own", allow + ',' + statement("Deny", ""));

  CHECK((may_get(&own, "") && !may_get(&limited, "") && !may_get(&guest, "") && !may_get(nullptr, "")));
  CHECK(!may_get(&denied, grant("*")));
  CHECK(!may_get(&own, grant("*") + ',' + grant("arn:aws:iam::own:root", "Deny")));
  // A grant to the account only leaves it to the account.
  CHECK(!may_get(&limited, grant("arn:aws:iam::own:root")));
  CHECK(may_get(&limited, grant("arn:aws:iam::own:user/KEYown")));
  for (const char* name : {"arn:aws:iam::guest:root", "000000000003", "arn:aws:iam::000000000003:user/KEYguest", "*"}) {
    CHECK((may_get(&guest, grant(name)) && !may_get(&limited_guest, grant(name))));
  }
  CHECK(!may_get(&guest, grant("arn:aws:iam::guest:user/OTHER")));
  CHECK(!may_get(&guest, grant("arn:aws:iam::own:user/KEYguest")));
  CHECK((may_get(nullptr, grant("*")) && !may_get(nullptr, grant("arn:aws:iam::guest:root"))));
  CHECK((!may_get(nullptr, grant("*"), true) && !may_get(&guest, grant("*"), true) && may_get(&own, grant("*"), true)));
  const std::string all_but_guest =
      grant("*") + ',' + statement("Deny", "", R"(,"NotPrincipal":{"AWS":"arn:aws:iam::guest:root"})");
  CHECK((may_get(&guest, all_but_guest) && !may_get(&own, all_but_guest) && !may_get(nullptr, all_but_guest)));
}

}  // namespace crowfly::gateway::access
