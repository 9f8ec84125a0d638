#include "gateway/api/routing/routes.h"

#include <algorithm>

#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

bool is_of_another_operation(const Route& route, std::string_view header) {
  const auto takes_it = [&](const Route& other) {
    return other.method == route.method && has_name(other.headers.honoured, header);
  };
  return treatment_of(route.headers, header, route.only_reads()) == Treatment::ignored &&
         std::ranges::any_of(kRoutes, takes_it);
}

// Whoever holds a SigV2 URL can add or cut the parameters that it leaves unsigned, and botocore leaves the newer
// subresources so. A URL is therefore good only for what it pins down.
void check_v2_url(const Route& route, const Call& call) {
  const http::Signature& signature = call.signature;
  if (!signature.presigned || signature.signer) return;
  const auto refuse = [](const std::string& what) {
    throw Error(Code::access_denied, "A URL that is presigned with Signature Version 2 cannot " + what +
                                         "; presign it with AWS4-HMAC-SHA256.");
  };
  if (route.scope == Scope::bucket && !route.only_reads()) refuse("change a bucket");
  if (has_name(route.parameters, "prefix")) refuse("list, since its holder could change the prefix");
  // A header that is signed for one operation, and that this one would ignore, shows that the selector was cut.
  for (const auto& [name, value] : call.headers) {
    if (name.starts_with("x-amz-") && !value.empty() && is_of_another_operation(route, name))
      refuse("carry " + name + ", which is for another operation");
  }
  // That one needs such a header.
  if (route.selector == "attributes" || route.selector.empty()) return;
  if (std::ranges::count(signature.unsigned_parameters, route.selector) == 0) return;
  refuse("ask for \"" + std::string(route.selector) + "\", which its signature does not cover");
}

const UnbuiltOperation* find_unbuilt(const Call& call) {
  if (call.query.empty()) return nullptr;
  const Scope scope = scope_of(call);
  const auto found = std::ranges::find_if(kUnbuiltOperations, [&](const UnbuiltOperation& one) {
    return one.scope == scope && one.method == call.method() && call.parameter(one.selector) &&
           (one.second_selector.empty() || call.parameter(one.second_selector));
  });
  return found == kUnbuiltOperations.end() ? nullptr : &*found;
}

const Route* first_match(const Call& call) {
  const std::string_view method = call.method();
  const Scope scope = scope_of(call);
  const bool is_copy = call.header("x-amz-copy-source").has_value();
  for (const Route& route : kRoutes) {
    if (route.scope != scope || route.method != method) continue;
    if (scope == Scope::crowfly ? route.selector != call.key
                                : !route.selector.empty() && !call.parameter(route.selector)) {
      continue;
    }
    if (is_copy || !has_name(route.headers.honoured, "x-amz-copy-source")) return &route;
  }
  return nullptr;
}

std::string loosely(std::string_view name) {
  std::string letters = platform::lower_case(name);
  std::erase_if(letters, [](char letter) { return letter == '-' || letter == '_'; });
  return letters;
}

template <class Holds>
bool any_operation(const Holds& holds) {
  return std::ranges::any_of(kRoutes, holds) || std::ranges::any_of(kUnbuiltOperations, holds);
}

// Whether a parameter that the route does not honour may ask for another operation. Any other is ignored.
bool may_select_another(const Route& route, const std::string& name, const std::string& value) {
  if (route.scope == Scope::crowfly) return true;
  // Applications use these names, and with a value none selects an operation on an object.
  static const Names kOfApplications{"events", "location", "part", "session"};
  if (route.scope == Scope::object && !value.empty() && has_name(kOfApplications, name)) return false;
  if (route.only_reads()) {
    return any_operation([&](const auto& other) {
      return other.scope == route.scope && other.selector == name && (value.empty() || other.method == "GET");
    });
  }
  // A write that is taken for another loses data. So a name counts however it is spelt, and so does any that has no
  // value, as AWS's next subresource will not. Other servers append.
  static const Names kNarrowing{"versionid", "partnumber", "append"};
  const std::string loose = loosely(name);
  return value.empty() || has_name(kNarrowing, loose) || (route.scope == Scope::bucket && loose == "id") ||
         any_operation(
             [&](const auto& other) { return other.scope != Scope::service && loosely(other.selector) == loose; });
}

// AWS's newer SDKs say which operation they mean.
bool names_another(const Route& route, const std::string& name, const std::string& value) {
  return name == "x-id" && value != route.name && !route.only_reads() &&
         any_operation([&](const auto& other) { return other.name == value; });
}

const std::string* foreign_subresource(const Route& route, const Call& call) {
  // A preflight has the URL of the request that it asks about, and changes nothing. STS has no subresources.
  if (route.need.kind == Need::Kind::nothing || route.need.kind == Need::Kind::sts) return nullptr;
  // No subresource starts with x-. The x-amz- ones are treated as headers.
  static const Names kAnywhere{"x-*", "X-*", "AWSAccessKeyId", "Signature", "Expires", "content-type", "content-md5"};
  for (const auto& [name, value] : call.query) {
    if (names_another(route, name, value)) return &name;
    if (name == route.selector || has_name(route.parameters, name) || has_name(kAnywhere, name)) continue;
    if (may_select_another(route, name, value)) return &name;
  }
  return nullptr;
}

}  // namespace

const Route* find_route(Call& call) {
  if (const UnbuiltOperation* unbuilt = find_unbuilt(call)) {
    call.operation = unbuilt->name;
    return nullptr;
  }
  const Route* route = first_match(call);
  if (route == nullptr || foreign_subresource(*route, call) != nullptr) return nullptr;
  call.operation = route->name;
  return route;
}

Error no_route(const Call& call) {
  if (const UnbuiltOperation* unbuilt = find_unbuilt(call)) return not_implemented(std::string(unbuilt->name));
  if (const Route* route = first_match(call))
    return not_implemented("the subresource or parameter \"" + *foreign_subresource(*route, call) + "\" here");
  const std::string_view method = call.method();
  const Scope scope = scope_of(call);
  const bool s3_may_have_it = method == "POST" && scope == Scope::object && !call.query.empty();
  if (s3_may_have_it || scope == Scope::crowfly) return not_implemented("this operation");
  return {Code::method_not_allowed,
          "The specified method is not allowed against this resource.",
          {{"Method", std::string(method)}}};
}

void check_form_of(const Route& route, const Call& call) {
  if (route.need.kind == Need::Kind::nothing) return;
  check_v2_url(route, call);
  if (route.scope == Scope::object) check_key(call.key);
  if (route.scope == Scope::crowfly && call.caller && (call.signature.presigned || !call.signature.signer)) {
    throw Error(Code::access_denied, "Crowfly's own routes take only AWS4-HMAC-SHA256, and cannot be presigned.");
  }
}

}  // namespace crowfly::gateway::api
