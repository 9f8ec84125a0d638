#include "gateway/api/honoured.h"

#include <algorithm>

#include "gateway/api/acl_headers.h"

namespace crowfly::gateway::api {
namespace {

// Headers that ask for nothing, or for what Crowfly does anyway.
bool is_harmless(std::string_view name, std::string_view value) {
  static const Names kAnyValue{"x-amz-date",
                               "x-amz-content-sha256",
                               "x-amz-user-agent",
                               "x-amz-api-version",
                               "x-amz-request-payer",
                               "x-amz-te",
                               "x-amz-optional-object-attributes"};
  static const std::vector<std::pair<std::string_view, std::string_view>> kDefaults{
      {"x-amz-storage-class", "STANDARD"},
      {"x-amz-server-side-encryption-bucket-key-enabled", "false"},
      {"x-amz-tagging", ""},
      {"x-amz-tagging-directive", "COPY"},
      {"x-amz-tagging-directive", "REPLACE"},
      {"x-amz-bucket-object-lock-enabled", "false"},
      // No object has annotations, so it is all one whether a copy takes them along.
      {"x-amz-object-annotation-directive", "COPY"},
      {"x-amz-object-annotation-directive", "EXCLUDE"},
      {"x-amz-bypass-governance-retention", "false"}};
  return has_name(kAnyValue, name) || std::ranges::count(kDefaults, std::pair(name, value)) > 0;
}

}  // namespace

bool has_name(const Names& names, std::string_view name) {
  return std::any_of(names.begin(), names.end(), [name](std::string_view one) {
    return one.ends_with('*') ? name.starts_with(one.substr(0, one.size() - 1)) : name == one;
  });
}

void check_headers(const Call& call, const Names& honoured, const Fields& headers, Scope scope, bool only_reads) {
  static const Names kOfWrites{"if-match", "if-none-match", "if-modified-since", "if-unmodified-since",
                               "range",    "content-range"};
  for (const auto& [name, value] : headers) {
    const bool is_meaningful = name.starts_with("x-amz-") || (!only_reads && has_name(kOfWrites, name));
    if (!is_meaningful || has_name(honoured, name) || is_harmless(name, value)) continue;
    if (is_acl_header(name)) {
      check_acl_header(name, value, scope == Scope::bucket, call.owner());
    } else if (name == "x-amz-expected-bucket-owner") {
      check_expected_owner(call.owner(), name, value);
    } else if (name == "x-amz-security-token") {
      throw Error(Code::invalid_token, "Crowfly issues no session tokens; send none.");
    } else {
      throw Error(Code::not_implemented, "A header you provided implies functionality that is not implemented: " + name,
                  {{"Header", name}});
    }
  }
}

// S3's replies give only the canonical id, so that does as well as the account's number.
void check_expected_owner(const access::Account& owner, const std::string& name, std::string_view value) {
  if (value == owner.number || value == owner.canonical_id) return;
  throw Error(Code::access_denied, "Access Denied: the bucket's owner is not the account in " + name + ".");
}

}  // namespace crowfly::gateway::api
