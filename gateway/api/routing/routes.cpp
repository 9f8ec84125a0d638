#include "gateway/api/routing/routes.h"

#include <algorithm>

namespace crowfly::gateway::api {
namespace {

// Whoever holds a SigV2 URL can add or cut the parameters that it leaves unsigned, and botocore leaves the newer
// subresources so. A URL is therefore good only for what it pins down.
void check_v2_url(const Route& route, const http::Signature& signature) {
  if (!signature.presigned || signature.signer) return;
  const auto refuse = [](const std::string& what) {
    throw Error(Code::access_denied, "A URL that is presigned with Signature Version 2 cannot " + what +
                                         "; presign it with AWS4-HMAC-SHA256.");
  };
  if (route.scope == Scope::bucket && route.method != "GET" && route.method != "HEAD") refuse("change a bucket");
  if (has_name(route.parameters, "prefix")) refuse("list, since its holder could change the prefix");
  // That one also needs a header, which is signed, and which no other operation takes.
  if (route.selector == "attributes" || route.selector.empty()) return;
  if (std::ranges::count(signature.unsigned_parameters, route.selector) == 0) return;
  refuse("ask for \"" + std::string(route.selector) + "\", which its signature does not cover");
}

}  // namespace

const Route* find_route(const Call& call) {
  const std::string_view method = call.method();
  const Scope scope = scope_of(call);
  const bool is_copy = call.header("x-amz-copy-source").has_value();
  for (const Route& route : kRoutes) {
    if (route.scope != scope || route.method != method) continue;
    if (scope == Scope::crowfly ? route.selector != call.key
                                : !route.selector.empty() && !call.parameter(route.selector)) {
      continue;
    }
    if (is_copy || !has_name(route.headers, "x-amz-copy-source")) return &route;
  }
  return nullptr;
}

Error no_route(const Call& call) {
  const std::string_view method = call.method();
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
    if (name != route.selector && !has_name(route.parameters, name) && !has_name(kAnywhere, name)) {
      throw not_implemented("the subresource or parameter \"" + name + "\" here");
    }
  }
  if (route.scope == Scope::object) check_key(call.key);
  if (route.scope == Scope::crowfly && call.caller && (call.signature.presigned || !call.signature.signer)) {
    throw Error(Code::access_denied, "Crowfly's own routes take only AWS4-HMAC-SHA256, and cannot be presigned.");
  }
}

}  // namespace crowfly::gateway::api
