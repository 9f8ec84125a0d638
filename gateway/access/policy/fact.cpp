#include "gateway/access/policy/fact.h"

#include <algorithm>

#include "platform/text.h"

namespace crowfly::gateway::access {
namespace {

using Kind = Fact::Kind;

struct KnownKey {
  std::string_view key;  // In lower case. One that ends in a slash is followed by a tag's name.
  Kind kind;
  std::string_view name{};
};

constexpr KnownKey kKeys[] = {
    {"aws:sourceip", Kind::source_ip},
    {"aws:securetransport", Kind::secure_transport},
    {"aws:currenttime", Kind::time},
    {"aws:epochtime", Kind::time},
    {"aws:principalaccount", Kind::principal_account},
    {"aws:principalarn", Kind::principal_arn},
    {"aws:username", Kind::access_key},
    {"aws:userid", Kind::access_key},
    {"aws:resourceaccount", Kind::resource_account},
    {"s3:resourceaccount", Kind::resource_account},
    {"aws:referer", Kind::http_header, "referer"},
    {"aws:useragent", Kind::http_header, "user-agent"},
    {"s3:authtype", Kind::auth_type},
    {"s3:signatureversion", Kind::signature_version},
    {"s3:versionid", Kind::version_id},
    {"s3:prefix", Kind::listing, "prefix"},
    {"s3:delimiter", Kind::listing, "delimiter"},
    {"s3:max-keys", Kind::listing, "max-keys"},
    {"s3:existingobjecttag/", Kind::existing_tag},
    {"s3:requestobjecttag/", Kind::request_tag},
    {"s3:requestobjecttagkeys", Kind::request_tag_keys},
    {"s3:tlsversion", Kind::tls_version},
    {"s3:signatureage", Kind::signature_age},
    {"s3:x-amz-content-sha256", Kind::payload_hash},
    {"aws:principaltype", Kind::principal_type},
    {"aws:tokenissuetime", Kind::token_issue_time},
    {"aws:principalisawsservice", Kind::is_aws_service},
    {"aws:viaawsservice", Kind::is_aws_service},
    {"s3:objectcreationoperation", Kind::creates_object},
    {"s3:object-lock-mode", Kind::lock_mode},
    {"s3:object-lock-retain-until-date", Kind::lock_until},
    {"s3:object-lock-remaining-retention-days", Kind::lock_days_left},
    {"s3:object-lock-legal-hold", Kind::legal_hold},
};

// Each is the key s3:NAME.
constexpr std::string_view kWriteHeaders[] = {"if-match",
                                              "if-none-match",
                                              "x-amz-acl",
                                              "x-amz-copy-source",
                                              "x-amz-grant-full-control",
                                              "x-amz-grant-read",
                                              "x-amz-grant-read-acp",
                                              "x-amz-grant-write",
                                              "x-amz-grant-write-acp",
                                              "x-amz-metadata-directive",
                                              "x-amz-object-ownership",
                                              "x-amz-server-side-encryption",
                                              "x-amz-server-side-encryption-aws-kms-key-id",
                                              "x-amz-server-side-encryption-customer-algorithm",
                                              "x-amz-storage-class"};

}  // namespace

Fact Fact::named(std::string_view key) {
  const std::string lower = platform::lower_case(key);
  for (const auto& [known, its_kind, its_name] : kKeys) {
    if (!known.ends_with('/') && lower == known) return {its_kind, std::string(its_name)};
    if (known.ends_with('/') && lower.starts_with(known) && lower != known)
      return {its_kind, std::string(key.substr(known.size()))};
  }
  if (lower.starts_with("s3:") && std::ranges::count(kWriteHeaders, lower.substr(3)) > 0)
    return {Kind::write_header, lower.substr(3)};
  throw malformed_policy("the condition key " + std::string(key) + " is not one that Crowfly evaluates");
}

Error malformed_policy(const std::string& cause) {
  return {Code::malformed_policy, "The policy is refused: " + cause + "."};
}

}  // namespace crowfly::gateway::access
