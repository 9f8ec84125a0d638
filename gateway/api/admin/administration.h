// What the routes that manage tenants, keys and pools have in common. Refusals are thrown as Error.
#pragma once

#include "gateway/api/authorise.h"
#include "gateway/api/json_calls.h"

namespace crowfly::gateway::api {

inline void check_new_name(std::string_view name, const std::string& of_what) {
  constexpr size_t kMaxBytes = 63;
  if (!name.empty() && name.size() <= kMaxBytes && name[0] >= 'a' && name[0] <= 'z' &&
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") == name.npos) {
    return;
  }
  throw Error(
      Code::invalid_argument,
      "A " + of_what +
          "'s name is 1 to 63 lower-case letters, digits, hyphens, underscores and dots, and starts with a letter.");
}

// The tenant that a listing names, or else all that the caller may see.
inline TenantRange range_for(Call& call, const std::string& tenant) {
  const access::Caller& caller = *call.caller;
  if (!tenant.empty() && tenant != caller.account.name) require_manager_of(call, tenant);
  if (caller.role == access::Role::root) return {tenant};
  return {tenant.empty() ? caller.account.name : tenant, caller.role == access::Role::admin};
}

// `entries` has one more than a page holds, if there are more.
template <class Entry>
void respond_with_page(Call& call, std::vector<Entry> entries, std::string Entry::* name) {
  protocol::Page<Entry> page{std::move(entries)};
  if (page.entries.size() > protocol::kMaxPageEntries) {
    page.entries.pop_back();
    page.next = page.entries.back().*name;
  }
  respond(call, page);
}

}  // namespace crowfly::gateway::api
