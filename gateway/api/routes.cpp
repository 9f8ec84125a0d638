#include "gateway/api/routes.h"

#include <algorithm>

#include "gateway/api/s3/acl.h"

namespace crowfly::gateway::api {
namespace {

bool has(const Names& names, std::string_view name) {
  return std::any_of(names.begin(), names.end(), [name](std::string_view one) {
    return one.ends_with('*') ? name.starts_with(one.substr(0, one.size() - 1)) : name == one;
  });
}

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
  return has(kAnyValue, name) ||
         std::find(kDefaults.begin(), kDefaults.end(), std::pair(name, value)) != kDefaults.end();
}

void check_headers(const Call& call, const Names& honoured, const Fields& headers, Scope scope, bool only_reads) {
  static const Names kOfWrites{"if-match", "if-none-match", "if-modified-since", "if-unmodified-since",
                               "range",    "content-range"};
  for (const auto& [name, value] : headers) {
    const bool is_meaningful = name.starts_with("x-amz-") || (!only_reads && has(kOfWrites, name));
    if (!is_meaningful || has(honoured, name) || is_harmless(name, value)) continue;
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

// Whoever holds a SigV2 URL can add or cut the parameters that it leaves unsigned, and botocore leaves the newer
// subresources so. A URL is therefore good only for what it pins down.
void check_v2_url(const Route& route, const http::Signature& signature) {
  if (!signature.presigned || signature.signer) return;
  const auto refuse = [](const std::string& what) {
    throw Error(Code::access_denied, "A URL that is presigned with Signature Version 2 cannot " + what +
                                         "; presign it with AWS4-HMAC-SHA256.");
  };
  if (route.scope == Scope::bucket && route.method != "GET" && route.method != "HEAD") refuse("change a bucket");
  if (has(route.parameters, "prefix")) refuse("list, since its holder could change the prefix");
  // That one also needs a header, which is signed, and which no other operation takes.
  if (route.selector == "attributes" || route.selector.empty()) return;
  if (std::ranges::count(signature.unsigned_parameters, route.selector) == 0) return;
  refuse("ask for \"" + std::string(route.selector) + "\", which its signature does not cover");
}

}  // namespace

// S3's replies give only the canonical id, so that does as well as the account's number.
void check_expected_owner(const access::Account& owner, const std::string& name, std::string_view value) {
  if (value == owner.number || value == owner.canonical_id) return;
  throw Error(Code::access_denied, "Access Denied: the bucket's owner is not the account in " + name + ".");
}

Scope scope_of(const Call& call) {
  if (call.bucket == "_crowfly" && !call.bucket_is_in_host) return Scope::crowfly;
  if (!call.key.empty()) return Scope::object;
  return call.bucket.empty() ? Scope::service : Scope::bucket;
}

const Route* find_route(std::string_view method, const Call& call) {
  const Scope scope = scope_of(call);
  const bool is_copy = call.header("x-amz-copy-source").has_value();
  for (const Route& route : kRoutes) {
    if (route.scope != scope || route.method != method) continue;
    if (scope == Scope::crowfly ? route.selector != call.key
                                : !route.selector.empty() && !call.parameter(route.selector)) {
      continue;
    }
    if (is_copy || !has(route.headers, "x-amz-copy-source")) return &route;
  }
  return nullptr;
}

Error no_route(std::string_view method, const Call& call) {
  const Scope scope = scope_of(call);
  const bool s3_may_have_it = method == "POST" && scope == Scope::object && !call.query.empty();
  if (s3_may_have_it || scope == Scope::crowfly) return not_implemented("this operation");
  return {Code::method_not_allowed,
          "The specified method is not allowed against this resource.",
          {{"Method", std::string(method)}}};
}

void check_form_of(const Route& route, const Call& call) {
  // A preflight has the URL of the request that it asks about, and changes nothing.
  if (route.need.kind == Need::Kind::nothing) return;
  check_v2_url(route, call.signature);
  // S3 ignores parameters that start with x-. Of those, the x-amz- ones are checked as headers.
  static const Names kAnywhere{"x-*", "X-*", "AWSAccessKeyId", "Signature", "Expires", "content-type", "content-md5"};
  for (const auto& [name, value] : call.query) {
    if (name != route.selector && !has(route.parameters, name) && !has(kAnywhere, name)) {
      throw not_implemented("the subresource or parameter \"" + name + "\" here");
    }
  }
  if (route.scope == Scope::object) check_key(call.key);
  if (route.scope == Scope::crowfly && call.caller && (call.signature.presigned || !call.signature.signer)) {
    throw Error(Code::access_denied, "Crowfly's own routes take only AWS4-HMAC-SHA256, and cannot be presigned.");
  }
}

void check_headers_of(const Route& route, const Call& call) {
  check_headers(call, route.headers, call.headers, route.scope, route.method == "GET" || route.method == "HEAD");
}

void check_commit_headers(const Call& call, const Fields& headers) {
  check_headers(call, kCommitHeaders, headers, Scope::object, false);
}

void check_form_headers(const Call& call) { check_headers(call, kFormHeaders, call.headers, Scope::object, false); }

}  // namespace crowfly::gateway::api
