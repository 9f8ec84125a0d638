#include "gateway/api/s3/acl.h"

#include <algorithm>

#include "gateway/api/operations.h"
#include "gateway/api/payload.h"
#include "gateway/api/s3/versions.h"
#include "gateway/api/xml.h"

namespace crowfly::gateway::api {
namespace {

constexpr std::string_view kCanned[] = {
    "private",       "public-read",       "public-read-write",         "authenticated-read",
    "aws-exec-read", "bucket-owner-read", "bucket-owner-full-control", "log-delivery-write"};
constexpr std::string_view kGrants[] = {"x-amz-grant-read", "x-amz-grant-write", "x-amz-grant-read-acp",
                                        "x-amz-grant-write-acp", "x-amz-grant-full-control"};

Error acls_are_disabled() { return {Code::access_control_list_not_supported, "The bucket does not allow ACLs"}; }

// Whether a header gives the owner full control, and nothing to anyone else.
bool is_owner_full_control(std::string_view name, std::string_view value, const access::Account& owner) {
  if (name == "x-amz-acl") {
    if (std::ranges::count(kCanned, value) == 0) throw invalid_argument(name, value, "There is no such canned ACL.");
    return value == "bucket-owner-full-control" || value == "private";  // The bucket's owner owns what anyone writes.
  }
  std::string grantee(value);
  std::erase(grantee, '"');
  return name == "x-amz-grant-full-control" && grantee == "id=" + owner.canonical_id;
}

pugi::xml_node child_of(pugi::xml_node parent, std::string_view name) {
  return parent.find_child([name](pugi::xml_node child) { return name_of(child) == name; });
}

bool is_owner_full_control(const std::string& body, const access::Account& account) try {
  const XmlRequest request(body, "AccessControlPolicy");
  const pugi::xml_node list = child_of(request.root(), "AccessControlList");
  if (list.empty()) throw malformed_xml("it has no AccessControlList");
  const pugi::xml_node owner = child_of(child_of(request.root(), "Owner"), "ID");
  if (!owner.empty() && text_of(owner) != account.canonical_id) return false;
  bool has_grant = false;
  for (const pugi::xml_node grant : list) {
    if (name_of(grant).empty()) continue;
    if (text_of(child_of(child_of(grant, "Grantee"), "ID")) != account.canonical_id) return false;
    if (text_of(child_of(grant, "Permission")) != "FULL_CONTROL") return false;
    has_grant = true;
  }
  return has_grant;
} catch (const Error& error) {
  throw Error(Code::malformed_acl, error.what());
}

// Reads the ACL that a request would set, from its headers or its body.
Task<bool> sets_owner_full_control(Call& call) {
  Payload payload(call);
  const std::string body = co_await read_text(payload, kMaxXmlBytes);
  bool has_grants = false;
  bool is_so = true;
  for (const auto& [name, value] : call.headers) {
    const bool is_grant = std::ranges::count(kGrants, name) > 0;
    if (is_grant || name == "x-amz-acl") is_so = is_owner_full_control(name, value, call.owner()) && is_so;
    has_grants = has_grants || is_grant;
  }
  if (int{has_grants} + int{call.header("x-amz-acl").has_value()} + int{!body.empty()} != 1) {
    throw Error(Code::invalid_request, "Give one of x-amz-acl, x-amz-grant-* headers, or an AccessControlPolicy.");
  }
  co_return body.empty() ? is_so : is_owner_full_control(body, call.owner());
}

http::Response owner_full_control(const access::Account& owner) {
  XmlReply reply("AccessControlPolicy");
  reply.add_owner("Owner", owner);
  XmlElement grant = reply.add("AccessControlList").add("Grant");
  XmlElement grantee = grant.add_owner("Grantee", owner);
  grantee.set_attribute("xmlns:xsi", "http://www.w3.org/2001/XMLSchema-instance");
  grantee.set_attribute("xsi:type", "CanonicalUser");
  grant.add("Permission", "FULL_CONTROL");
  return reply.response();
}

// Throws unless the object exists.
Task<> add_version_of_object(Call& call, http::Response& response) {
  const ObjectName name = object_named(call);
  const Selection all;
  const Resolved resolved = co_await call.services.catalog.objects.resolve(name, all, /*with_layout=*/false);
  add_version(response.headers, resolved.bucket.shown(resolved.object.version));
}

}  // namespace

bool is_acl_header(std::string_view name) {
  return name == "x-amz-acl" || name == "x-amz-object-ownership" || std::ranges::count(kGrants, name) > 0;
}

void check_acl_header(std::string_view name, std::string_view value, bool is_of_bucket, const access::Account& owner) {
  if (name == "x-amz-object-ownership") {
    if (!check_object_ownership(value)) throw invalid_argument(name, value, "There is no such object ownership.");
    return;
  }
  if (is_owner_full_control(name, value, owner)) return;
  if (!is_of_bucket) throw acls_are_disabled();
  throw Error(Code::invalid_bucket_acl_with_object_ownership,
              "Bucket cannot have ACLs set with ObjectOwnership's BucketOwnerEnforced setting");
}

bool check_object_ownership(std::string_view value) {
  if (value == "ObjectWriter" || value == "BucketOwnerPreferred") {
    throw not_implemented("ACLs, so object ownership must be BucketOwnerEnforced");
  }
  return value == "BucketOwnerEnforced";
}

Task<> get_bucket_acl(Call& call) {
  co_await call.services.catalog.objects.find_bucket(call.bucket);
  call.respond(owner_full_control(call.owner()));
}

Task<> put_bucket_acl(Call& call) {
  co_await sets_owner_full_control(call);
  co_await call.services.catalog.objects.find_bucket(call.bucket);
  throw acls_are_disabled();
}

Task<> get_object_acl(Call& call) {
  http::Response response = owner_full_control(call.owner());
  co_await add_version_of_object(call, response);
  call.respond(std::move(response));
}

// Tools that copy an object's ACL along with it put back the one that they were given.
Task<> put_object_acl(Call& call) {
  const bool changes_nothing = co_await sets_owner_full_control(call);
  http::Response response;
  co_await add_version_of_object(call, response);
  if (!changes_nothing) throw acls_are_disabled();
  call.respond(std::move(response));
}

}  // namespace crowfly::gateway::api
