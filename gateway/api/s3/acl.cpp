#include "gateway/api/acl_headers.h"
#include "gateway/api/object_names.h"
#include "gateway/api/payload.h"
#include "gateway/api/s3/handlers.h"
#include "gateway/api/xml.h"

namespace crowfly::gateway::api {
namespace {

pugi::xml_node child_of(pugi::xml_node parent, std::string_view name) {
  return parent.find_child([name](pugi::xml_node child) { return name_of(child) == name; });
}

bool gives_owner_full_control(const std::string& body, const access::Account& account) try {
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
  const std::string body = co_await read_text(call);
  bool has_grants = false;
  bool is_so = true;
  for (const auto& [name, value] : call.headers) {
    const bool is_grant = is_grant_header(name);
    if (is_grant || name == "x-amz-acl") is_so = is_owner_full_control(name, value, call.owner()) && is_so;
    has_grants = has_grants || is_grant;
  }
  if (int{has_grants} + int{call.header("x-amz-acl").has_value()} + int{!body.empty()} != 1) {
    throw Error(Code::invalid_request, "Give one of x-amz-acl, x-amz-grant-* headers, or an AccessControlPolicy.");
  }
  co_return body.empty() ? is_so : gives_owner_full_control(body, call.owner());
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

}  // namespace

Task<> get_bucket_acl(Call& call, const S3Services& /*services*/) {
  co_return call.respond(owner_full_control(call.owner()));
}

// AWS refuses even this one, but Terraform's older modules set it on every bucket.
Task<> put_bucket_acl(Call& call, const S3Services& /*services*/) {
  const bool changes_nothing = co_await sets_owner_full_control(call);
  if (!changes_nothing) throw acls_are_disabled();
  call.respond({200});
}

Task<> get_object_acl(Call& call, const S3Services& services) {
  const Resolved resolved = co_await look_up(services.objects, object_named(call));
  respond_with_version(call, owner_full_control(call.owner()), resolved.bucket.shown(resolved.object.version));
}

// Tools that copy an object's ACL along with it put back the one that they were given.
Task<> put_object_acl(Call& call, const S3Services& services) {
  const bool changes_nothing = co_await sets_owner_full_control(call);
  const Resolved resolved = co_await look_up(services.objects, object_named(call));
  if (!changes_nothing) throw acls_are_disabled();
  respond_with_version(call, {200}, resolved.bucket.shown(resolved.object.version));
}

}  // namespace crowfly::gateway::api
