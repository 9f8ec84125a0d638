#include "gateway/api/acl_headers.h"

#include <algorithm>

#include "gateway/api/call.h"

namespace crowfly::gateway::api {
namespace {

constexpr std::string_view kCanned[] = {
    "private",       "public-read",       "public-read-write",         "authenticated-read",
    "aws-exec-read", "bucket-owner-read", "bucket-owner-full-control", "log-delivery-write"};
constexpr std::string_view kGrants[] = {"x-amz-grant-read", "x-amz-grant-write", "x-amz-grant-read-acp",
                                        "x-amz-grant-write-acp", "x-amz-grant-full-control"};

}  // namespace

bool is_grant_header(std::string_view name) { return std::ranges::count(kGrants, name) > 0; }

Error acls_are_disabled() { return {Code::access_control_list_not_supported, "The bucket does not allow ACLs"}; }

bool is_owner_full_control(std::string_view name, std::string_view value, const access::Account& owner) {
  if (name == "x-amz-acl") {
    if (std::ranges::count(kCanned, value) == 0) throw invalid_argument(name, value, "There is no such canned ACL.");
    return value == "bucket-owner-full-control" || value == "private";  // The bucket's owner owns what anyone writes.
  }
  std::string grantee(value);
  std::erase(grantee, '"');
  return name == "x-amz-grant-full-control" && grantee == "id=" + owner.canonical_id;
}

bool is_acl_header(std::string_view name) {
  return name == "x-amz-acl" || name == "x-amz-object-ownership" || is_grant_header(name);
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

}  // namespace crowfly::gateway::api
