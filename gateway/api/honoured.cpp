#include "gateway/api/honoured.h"

#include <algorithm>

#include "gateway/api/acl_headers.h"
#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

bool is_condition_or_range(std::string_view name) {
  static const Names kNames{"if-match", "if-none-match", "if-modified-since", "if-unmodified-since",
                            "range",    "content-range"};
  return has_name(kNames, name);
}

// As clients send it for a setting that was left empty, or at its default.
bool asks_for_nothing(std::string_view name, std::string_view value) {
  static constexpr std::pair<std::string_view, std::string_view> kDefaults[] = {
      {"x-amz-bucket-namespace", "global"},
      {"x-amz-confirm-remove-self-bucket-access", "false"},
      {"x-amz-object-lock-event-hold", "OFF"}};
  // Without its source a copy would store an empty object, and without its offset an append would replace one.
  static const Names kNeverIdle{"x-amz-meta-*", "x-amz-copy-source*", "x-amz-rename-source*",
                                "x-amz-write-offset-bytes"};
  if (value.empty()) return !has_name(kNeverIdle, name);
  return std::ranges::count(kDefaults, std::pair(name, value)) > 0;
}

}  // namespace

bool has_name(const Names& names, std::string_view name) {
  return std::any_of(names.begin(), names.end(), [name](std::string_view one) {
    return one.ends_with('*') ? name.starts_with(one.substr(0, one.size() - 1)) : name == one;
  });
}

Treatment treatment_of(const HeaderRules& rules, std::string_view name, bool only_reads) {
  static const Names kEverywhere{"x-amz-date", "x-amz-content-sha256", "x-amz-security-token",
                                 "x-amz-expected-bucket-owner"};
  // In a family that is refused, but of no effect. A bucket key is for a key management service.
  static const Names kIdle{"x-amz-checksum-algorithm", "x-amz-checksum-mode", "x-amz-checksum-type",
                           "x-amz-server-side-encryption-bucket-key-enabled"};
  if (has_name(kEverywhere, name) || has_name(rules.honoured, name)) return Treatment::honoured;
  // A write that passed over a condition could replace what its caller meant to keep.
  if (is_condition_or_range(name)) return only_reads ? Treatment::ignored : Treatment::refused;
  return has_name(rules.refused, name) && !has_name(kIdle, name) ? Treatment::refused : Treatment::ignored;
}

void drop_ignored_headers(Fields& headers, const HeaderRules& rules, bool only_reads) {
  std::erase_if(headers, [&](const auto& header) {
    return header.first.starts_with("x-amz-") && (asks_for_nothing(header.first, header.second) ||
                                                  treatment_of(rules, header.first, only_reads) == Treatment::ignored);
  });
}

void check_headers(const Call& call, const HeaderRules& rules, const Fields& headers, bool only_reads) {
  for (const auto& [name, value] : headers) {
    if (!name.starts_with("x-amz-") && !is_condition_or_range(name)) continue;
    if (treatment_of(rules, name, only_reads) == Treatment::refused) {
      throw Error(Code::not_implemented, "A header you provided implies functionality that is not implemented: " + name,
                  {{"Header", name}});
    }
    if (name == "x-amz-expected-bucket-owner") check_expected_owner(call.owner(), name, value);
    // The operations that set an ACL judge its headers together with their body.
    if (is_acl_header(name) && !call.parameter("acl"))
      check_acl_header(name, value, scope_of(call) == Scope::bucket, call.owner());
  }
}

Fields headers_in_body(const Call& call, const HeaderRules& rules, std::map<std::string, std::string> given) {
  Fields headers;
  for (auto& [name, value] : given) headers.emplace_back(platform::lower_case(name), std::move(value));
  headers = merged(headers);  // Or a policy could judge one spelling, and the object get another.
  drop_ignored_headers(headers, rules);
  check_headers(call, rules, headers);
  return headers;
}

// S3's replies give only the canonical id, so that does as well as the account's number.
void check_expected_owner(const access::Account& owner, const std::string& name, std::string_view value) {
  if (value == owner.number || value == owner.canonical_id) return;
  throw Error(Code::access_denied, "Access Denied: the bucket's owner is not the account in " + name + ".");
}

}  // namespace crowfly::gateway::api
