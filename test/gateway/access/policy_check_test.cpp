#include "gateway/access/policy/policy_check.h"

#include "test/support/catch.h"

namespace crowfly::gateway::access {
namespace {

enum class Of { bucket, key };

struct Case {
  Of whose;
  std::string statement;  // Without its Effect, or a Principal of *.
  std::string cause{};
  std::string effect = "Deny";
};

Policy read(const Case& one) {
  const bool needs_principal = one.whose == Of::bucket && one.statement.find("Principal\"") == std::string::npos;
  const std::string text = R"({"Statement":{"Effect":")" + one.effect + "\"," +
                           (needs_principal ? R"("Principal":"*",)" : "") + one.statement + "}}";
  return one.whose == Of::bucket ? Policy::for_bucket(text, "models") : Policy::for_key(text);
}

std::set<Policy::Principal> check(const Case& one) {
  return check_policy(read(one), one.whose == Of::bucket ? std::optional<std::string_view>("models") : std::nullopt);
}

std::string on(const std::string& resource, const std::string& actions = R"("s3:*")") {
  return R"("Action":)" + actions + R"(,"Resource":"arn:aws:s3:::)" + resource + '"';
}

std::string when(const std::string& conditions, const std::string& actions = R"("s3:*")") {
  return on("*", actions) + R"(,"Condition":{)" + conditions + '}';
}

const std::string kGet = R"("s3:GetObject")";
const std::string kGetAndList = R"(["s3:GetObject","s3:ListBucket"])";

}  // namespace

TEST_CASE("a statement that can never match is refused with its cause, and can still be read") {
  const std::vector<Case> cases{
      {Of::bucket, R"("NotPrincipal":"*",)" + on("*"), "nobody"},
      {Of::bucket, R"("NotPrincipal":{"AWS":["000000000002","*"]},)" + on("*"), "nobody"},
      {Of::bucket, R"("NotAction":"s3:*","Resource":"*")", "no action"},
      {Of::bucket, on("models", kGet), "s3:GetObject does not apply"},
      {Of::bucket, on("models", kGet), "s3:GetObject does not apply", "Allow"},
      {Of::bucket, on("models", kGetAndList), "s3:GetObject does not apply"},
      {Of::bucket, on("models/*", kGetAndList), "s3:ListBucket does not apply"},
      {Of::bucket, on("models", R"("s3:AbortMultipartUpload")"), "does not apply"},
      {Of::bucket, on("models/*", R"("s3:PutBucketObjectLockConfiguration")"), "does not apply"},
      {Of::bucket, on("*", R"("s3:CreateBucket")"), "not judged by a bucket's policy"},
      {Of::key, on("models", R"("s3:ListAllMyBuckets")"), "it needs *"},
      {Of::bucket, on("models/"), "no bucket or object"},
      {Of::bucket, on("models/" + std::string(1'025, 'k')), "no bucket or object"},
      {Of::bucket, on("models/* "), "white space"},
      {Of::bucket, on("models/a\\n"), "white space"},
      {Of::bucket, on("models/s3://models/*"), "URL"},
      {Of::bucket, on("models/a/*,arn:aws:s3:::models/b/*"), "another ARN"},
      {Of::bucket, on("models/*\\u200B"), "white space"},
      {Of::bucket, on("models/"), "no bucket or object", "Allow"},
      {Of::bucket, when(R"("StringLike":{"s3:prefix":"a/* "})"), "white space"},
      {Of::bucket, when(R"("StringLike":{"s3:prefix":"s3://models/a/*"})"), "URL"},
      {Of::bucket, when(R"("StringLike":{"s3:x-amz-copy-source":"models/* "})"), "white space"},
      {Of::bucket, when(R"("StringEquals":{"s3:x-amz-acl":"public_read"})"), "public-read"},
      {Of::bucket, when(R"("ArnEquals":{"aws:PrincipalArn":"arn:aws:iam::000000000002:root"})"), "ACCOUNT_NUMBER"},
      {Of::key, on("s3://models/*"), "URL"},
      {Of::key, on("models "), "white space"},
      {Of::key, on(" models/*"), "no bucket or object"},
      {Of::key, on("/models/*"), "no bucket or object"},
      {Of::key, on("Models*"), "no bucket or object"},
      {Of::key, on("my_models/*"), "no bucket or object"},
      {Of::key, on("ab/*"), "no bucket or object"},
      {Of::key, on("arn:aws:s3:::models/*"), "no bucket or object"},
      {Of::key, R"("Action":"*","NotResource":"*")", "does not apply"},
      {Of::key, R"("Action":"s3:GetObject","NotResource":"arn:aws:s3:::*/*")", "does not apply"},
      {Of::bucket, R"("Action":"s3:GetObject","NotResource":"arn:aws:s3:::models/*")", "does not apply"},
      {Of::bucket, when(R"("StringLike":{"s3:prefix":"a/*"})", kGet), "never has the condition key s3:prefix"},
      {Of::bucket, when(R"("StringLike":{"s3:prefix":"a/*"})", kGetAndList), "never has the condition key"},
      {Of::bucket, when(R"("StringNotLike":{"s3:prefix":"a/*"})", kGet), "s3:prefix does not apply", "Allow"},
      {Of::bucket, when(R"("StringEquals":{"s3:VersionId":"null"})", kGet), "never has"},
      {Of::bucket, when(R"("StringEquals":{"s3:RequestObjectTag/a":"b"})", kGet), "never has"},
      {Of::bucket, when(R"("StringEquals":{"s3:ExistingObjectTag/a":"b"})", R"("s3:PutObject")"), "never has"},
      {Of::bucket, when(R"("StringEquals":{"s3:x-amz-server-side-encryption":"AES256"})", kGet), "never has"},
      {Of::bucket, when(R"("StringEquals":{"s3:ExistingObjectTag/*":"b"})"), "one tag"},
      {Of::bucket, when(R"("StringEquals":{"s3:prefix":"a/*"})"), "use StringLike"},
      {Of::bucket, when(R"("StringEquals":{"aws:SecureTransport":"False"})"), "true or false"},
      {Of::bucket, when(R"("NumericEquals":{"aws:SecureTransport":0})"), "true or false"},
      {Of::bucket, when(R"("Bool":{"s3:authType":true})"), "REST-HEADER"},
      {Of::bucket, when(R"("StringEquals":{"s3:signatureversion":"v2"})"), "AWS4-HMAC-SHA256"},
      {Of::bucket, when(R"("StringNotEquals":{"s3:x-amz-server-side-encryption":"aes256"})"), "AES256"},
      {Of::bucket, when(R"("StringEquals":{"s3:VersionId":"3"})"), "16 hex digits"},
      {Of::bucket, when(R"("StringEquals":{"aws:PrincipalAccount":"team"})"), "12 digits"},
      {Of::bucket, when(R"("ArnLike":{"aws:PrincipalArn":"arn:aws:iam::team:user/*"})"), "ACCOUNT_NUMBER"},
      {Of::bucket, when(R"("ArnLike":{"aws:PrincipalArn":"arn:aws:iam::*:root"})"), "ACCOUNT_NUMBER"},
      {Of::bucket, when(R"("StringLike":{"s3:x-amz-copy-source":"/models/*"})"), "BUCKET/KEY"},
      {Of::bucket, when(R"("IpAddress":{"aws:SourceIp":"::ffff:10.0.0.1"})"), "IPv4"},
      {Of::bucket, when(R"("Null":{"aws:SecureTransport":true})"), "never absent"},
      {Of::bucket, when(R"("Null":{"s3:prefix":true})"), "never absent"},
      {Of::bucket, when(R"("StringNotEquals":{"aws:SecureTransport":["true","false"]})"), "no value"},
      {Of::bucket, when(R"("StringEquals":{"aws:Referer":"a"},"StringNotLike":{"aws:Referer":"a*"})"), "no value"},
      {Of::bucket, when(R"("Null":{"aws:Referer":true},"StringLike":{"aws:Referer":"a*"})"), "no value"},
      {Of::bucket,
       when(R"("DateGreaterThan":{"aws:CurrentTime":"2031-01-01"},"DateLessThan":{"aws:CurrentTime":"2030-01-01"})"),
       "no value"},
  };
  for (const Case& one : cases) {
    CAPTURE(one.effect, one.statement);
    CHECK_NOTHROW(read(one));
    CHECK_THROWS_WITH(check(one), has_text(one.cause));
  }
}

TEST_CASE("a statement that can match is taken") {
  const std::vector<Case> cases{
      {Of::bucket, on("models")},
      {Of::bucket, on("models/*")},
      {Of::bucket, on("models*", kGetAndList)},
      {Of::bucket, R"("Action":"s3:*","Resource":["arn:aws:s3:::models/","arn:aws:s3:::models/*"])", "", "Allow"},
      {Of::bucket, when(R"("ArnNotEquals":{"aws:PrincipalArn":)"
                        R"(["arn:aws:iam::000000000002:user/K","arn:aws:iam::000000000002:root"]})")},
      {Of::bucket, on("models", R"("s3:Get*")")},
      {Of::bucket, on("models/ a b/日本?", kGet)},
      {Of::bucket, on("models/*", kGetAndList), "", "Allow"},
      {Of::bucket, R"("Action":"s3:GetObject","Resource":["arn:aws:s3:::models","arn:aws:s3:::models/*"])"},
      {Of::bucket, R"("NotAction":"s3:Get*","NotResource":"arn:aws:s3:::models/*")"},
      {Of::bucket, R"("Action":"s3:GetObject","NotResource":"arn:aws:s3:::models/a/*")"},
      {Of::key, R"("Action":"s3:GetObject","NotResource":"arn:aws:s3:::models/*")"},
      {Of::key, on("*", R"(["s3:ListAllMyBuckets","s3:CreateBucket"])")},
      {Of::key, on("team-*", kGetAndList)},
      {Of::key, on("*-logs", kGetAndList)},
      {Of::key, on("a*", kGetAndList)},
      {Of::key, on("*.PEM", kGet)},
      {Of::key, on("models?README", kGet)},
      {Of::bucket, when(R"("StringLike":{"s3:prefix":"a/*"})")},
      {Of::bucket, when(R"("StringNotLike":{"s3:prefix":"a/*"})", kGetAndList)},
      {Of::bucket, when(R"("StringEquals":{"s3:prefix":["","a/*"]})", kGetAndList), "", "Allow"},
      {Of::bucket, when(R"("StringEquals":{"s3:if-none-match":"*"})")},
      {Of::bucket, when(R"("StringEquals":{"s3:x-amz-acl":["public-read","authenticated-read"]})")},
      {Of::bucket, when(R"("StringNotEquals":{"s3:x-amz-server-side-encryption":["AES256","aws:kms"]})")},
      {Of::bucket, when(R"("Null":{"s3:x-amz-server-side-encryption":true})", R"("s3:PutObject")")},
      {Of::bucket, when(R"("StringEqualsIgnoreCase":{"s3:authType":"rest-header"})")},
      {Of::bucket, when(R"("Bool":{"aws:SecureTransport":"False"})")},
      {Of::bucket, when(R"("ArnLike":{"aws:PrincipalArn":["arn:aws:iam::*:user/CF?*","*2:*"]})")},
      {Of::bucket, when(R"("StringEquals":{"s3:VersionId":"00000000000000af"})", R"("s3:GetObject*")")},
      {Of::bucket, when(R"("NumericGreaterThan":{"s3:max-keys":10},"NumericLessThan":{"s3:max-keys":12})")},
      {Of::bucket, when(R"("IpAddress":{"aws:SourceIp":"10.0.0.0/8"},"NotIpAddress":{"aws:SourceIp":"10.0.0.1"})")},
  };
  for (const Case& one : cases) {
    CAPTURE(one.effect, one.statement);
    CHECK_NOTHROW(check(one));
  }
}

TEST_CASE("the accounts and keys that a policy names are given, from its conditions too") {
  const Case one{Of::bucket, R"("Principal":{"AWS":["*","arn:aws:iam::a/b:root","arn:aws:iam::c:user/K1"]},)" +
                                 when(R"("StringNotEquals":{"aws:username":"K2","aws:PrincipalAccount":)"
                                      R"(["000000000002","anonymous"]},"ArnLike":{"aws:PrincipalArn":)"
                                      R"(["arn:aws:iam::000000000003:user/K3","arn:aws:iam::000000000004:user/*",)"
                                      R"("arn:aws:iam::*:user/K5"]},"StringNotLike":{"aws:userid":"000000000006"})")};
  const std::set<Policy::Principal> named{
      {"a/b", ""},          {"c", "K1"}, {"", "K2"}, {"000000000002", ""}, {"000000000003", "K3"},
      {"000000000004", ""}, {"", "K5"}};
  CHECK((check(one) == named));
}

}  // namespace crowfly::gateway::access
