#include "gateway/s3/routes.h"

#include <algorithm>

namespace crowfly::gateway::s3 {
namespace {

bool has(const Names& names, std::string_view name) {
  return std::any_of(names.begin(), names.end(), [name](std::string_view one) {
    return one.ends_with('*') ? name.starts_with(one.substr(0, one.size() - 1)) : name == one;
  });
}

Scope scope_of(const Call& call) {
  if (call.bucket == "_crowfly") return Scope::crowfly;
  if (!call.key.empty()) return Scope::object;
  return call.bucket.empty() ? Scope::service : Scope::bucket;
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
      {"x-amz-acl", "private"},
      {"x-amz-acl", "bucket-owner-full-control"},
      {"x-amz-storage-class", "STANDARD"},
      // No object has annotations, so it is all one whether a copy takes them along.
      {"x-amz-object-annotation-directive", "COPY"},
      {"x-amz-object-annotation-directive", "EXCLUDE"},
      {"x-amz-bypass-governance-retention", "false"},
      {"x-amz-object-ownership", "BucketOwnerEnforced"}};
  return has(kAnyValue, name) ||
         std::find(kDefaults.begin(), kDefaults.end(), std::pair(name, value)) != kDefaults.end();
}

void check_headers(const Names& honoured, const Fields& headers, bool only_reads) {
  static const Names kOfWrites{"if-match", "if-none-match", "if-modified-since", "if-unmodified-since",
                               "range",    "content-range"};
  for (const auto& [name, value] : headers) {
    const bool is_meaningful = name.starts_with("x-amz-") || (!only_reads && has(kOfWrites, name));
    if (!is_meaningful || has(honoured, name) || is_harmless(name, value)) continue;
    if (name == "x-amz-security-token")
      throw Error(Code::invalid_token, "Crowfly issues no session tokens; send none.");
    throw Error(Code::not_implemented, "A header you provided implies functionality that is not implemented: " + name,
                {{"Header", name}});
  }
}

}  // namespace

const Route& find_route(std::string_view method, const Call& call) {
  const Scope scope = scope_of(call);
  const bool is_copy = call.header("x-amz-copy-source").has_value();
  for (const Route& route : kRoutes) {
    if (route.scope != scope || route.method != method) continue;
    if (!is_copy && has(route.headers, "x-amz-copy-source")) continue;
    if (scope == Scope::crowfly ? route.selector == call.key
                                : route.selector.empty() || call.parameter(route.selector)) {
      return route;
    }
  }
  const bool s3_has_it =
      method == "POST" && (scope == Scope::bucket || (scope == Scope::object && !call.query.empty()));
  if (s3_has_it || method == "OPTIONS" || scope == Scope::crowfly) throw not_implemented("this operation");
  throw Error(Code::method_not_allowed, "The specified method is not allowed against this resource.",
              {{"Method", std::string(method)}});
}

void check_route(const Route& route, const Call& call) {
  // S3 ignores parameters that start with x-. Of those, the x-amz- ones are checked as headers.
  static const Names kAnywhere{"x-*", "X-*", "AWSAccessKeyId", "Signature", "Expires", "content-type", "content-md5"};
  for (const auto& [name, value] : call.query) {
    if (name != route.selector && !has(route.parameters, name) && !has(kAnywhere, name)) {
      throw not_implemented("the subresource or parameter \"" + name + "\" here");
    }
  }
  check_headers(route.headers, call.headers, route.method == "GET" || route.method == "HEAD");
  if (route.scope == Scope::object) check_key(call.key);
  if (route.scope == Scope::crowfly && call.signature.presigned) {
    throw Error(Code::access_denied, "Crowfly's own routes cannot be presigned.");
  }
}

void check_commit_headers(const Fields& headers) { check_headers(kCommitHeaders, headers, false); }

}  // namespace crowfly::gateway::s3
