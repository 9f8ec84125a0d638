// The routes for access keys (docs/reference/protocol.md).

#include "gateway/access/policy/policy_check.h"
#include "gateway/api/admin/administration.h"
#include "gateway/api/admin/handlers.h"
#include "gateway/auth/root_key.h"
#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

using std::chrono::milliseconds;

constexpr size_t kMaxNoteBytes = 256;
constexpr milliseconds kLongestLife = std::chrono::years(100);

protocol::Key shown(const KeyRecord& key, std::string secret = {}) {
  return {key.id,
          std::move(secret),
          key.tenant,
          key.is_admin,
          std::string(protocol::kDirectAccessNames.at(static_cast<size_t>(key.direct))),
          static_cast<uint64_t>(key.created_at.time_since_epoch().count()),
          static_cast<uint64_t>(key.expires_at.time_since_epoch().count()),
          key.policy,
          key.note};
}

WallTime time_after(uint64_t ms) {
  if (ms > static_cast<uint64_t>(kLongestLife.count()))
    throw Error(Code::invalid_argument, "A time is at most 100 years.");
  return wall_time() + milliseconds(ms);
}

// Only root learns that a key does not exist.
void require_manager(Call& call, const KeyRecord* key) { require_manager_of(call, key != nullptr ? key->tenant : ""); }

// Direct access reaches the whole pool, and so beyond the tenant.
void require_no_more_than_own(const Call& call, const KeyRecord& key) {
  if (key.direct <= call.caller->direct) return;
  throw Error(Code::access_denied, "Access Denied: an admin can give only the direct access that its own key has.");
}

// For a key that the caller would make, prolong, empower or learn the secret of. A secret that a rotation has replaced
// ends with its grace.
void require_ends_in_time(const Call& call, const KeyRecord& key) {
  const access::Caller& caller = *call.caller;
  const bool ends_with_grace = call.is_by_old_secret && caller.old_until < caller.expires_at;
  const WallTime end = ends_with_grace ? caller.old_until : caller.expires_at;
  if (key.expires_at <= end) return;
  throw Error(Code::access_denied,
              "Access Denied: the request's own " + std::string(ends_with_grace ? "secret" : "key") + " ends at " +
                  platform::iso_date(end) +
                  ", so it cannot make, prolong, rotate or give more rights to a key that ends later. Ask for an "
                  "earlier end, or sign with " +
                  (ends_with_grace ? "the new secret." : "a key that lasts longer."));
}

// One policy cannot be told to be narrower than another.
bool may_do_more(const KeyRecord& after, const KeyRecord& before) {
  return after.expires_at > before.expires_at || after.direct > before.direct || (after.is_admin && !before.is_admin) ||
         (!before.policy.empty() && after.policy != before.policy);
}

void apply(const Call& call, const protocol::KeyChange& change, KeyRecord& key) {
  const KeyRecord before = key;
  if (change.direct) {
    const auto* found = std::ranges::find(protocol::kDirectAccessNames, *change.direct);
    if (found == protocol::kDirectAccessNames.end())
      throw Error(Code::invalid_argument, "Direct access is none, read or write.");
    key.direct = static_cast<protocol::DirectAccess>(found - protocol::kDirectAccessNames.begin());
    require_no_more_than_own(call, key);
  }
  if (change.expires_in_ms) {
    key.expires_at = change.expires_in_ms == protocol::kUnlimited ? WallTime::max() : time_after(*change.expires_in_ms);
    if (key.expires_at > before.expires_at) require_no_more_than_own(call, key);
  }
  key.policy = change.policy.value_or(key.policy);
  key.note = change.note.value_or(key.note);
  if (change.admin == true && !key.is_admin) require_no_more_than_own(call, key);
  key.is_admin = change.admin.value_or(key.is_admin);
  if (key.note.size() > kMaxNoteBytes || !platform::is_text(key.note))
    throw Error(Code::invalid_argument, "A note is at most 256 bytes, without NUL.");
  if (key.is_admin && !key.policy.empty()) {
    throw Error(Code::invalid_argument,
                "An admin's key cannot have a policy, since it could make itself a key without one.");
  }
  if (may_do_more(key, before)) require_ends_in_time(call, key);
}

std::string sealed(const AdminServices& services, const std::string& secret) {
  return services.keyring.seal(Keyring::Purpose::access_secret, secret);
}

// The audit log gets what was understood, and so never a secret that was given in place of a key's id.
Task<protocol::KeyChange> receive_key_change(Call& call, const AdminServices& services) {
  auto change = co_await receive<protocol::KeyChange>(call);
  protocol::KeyChange logged = change;
  logged.access_key.clear();
  call.audit_detail = encode(logged);
  if (change.policy && !change.policy->empty()) {
    auto named = access::check_policy(access::Policy::for_key(*change.policy), std::nullopt);
    co_await services.directory.require_known(std::move(named));
  }
  co_return change;
}

void answer_with_key(Call& call, const KeyRecord& key, std::string secret = {}) {
  call.audit_detail = key.id + " of " + key.tenant + ": " + call.audit_detail;
  respond(call, shown(key, std::move(secret)));
}

}  // namespace

Task<> list_keys(Call& call, const AdminServices& services) {
  const auto request = co_await receive<protocol::PageRequest>(call);
  auto listed =
      services.catalog.access.list_keys(range_for(call, request.tenant), request.after, protocol::kMaxPageEntries + 1);
  const std::vector<KeyRecord> records = co_await listed;
  std::vector<protocol::Key> keys;
  keys.reserve(records.size());
  for (const KeyRecord& record : records) keys.push_back(shown(record));
  respond_with_page(call, std::move(keys), &protocol::Key::access_key);
}

Task<> create_key(Call& call, const AdminServices& services) {
  const auto change = co_await receive_key_change(call, services);
  check_name("tenant", change.tenant);
  sigv4::AccessKey made = auth::new_access_key();
  KeyRecord key{made.id, change.tenant.empty() ? call.caller->account.name : change.tenant,
                sealed(services, made.secret)};
  require_manager(call, &key);
  key.created_at = wall_time();
  if (!change.expires_in_ms) key.expires_at = call.caller->expires_at;
  apply(call, change, key);
  require_ends_in_time(call, key);
  co_await services.catalog.access.create_key(key);
  answer_with_key(call, key, std::move(made.secret));
}

Task<> set_key(Call& call, const AdminServices& services) {
  const auto change = co_await receive_key_change(call, services);
  auto changed = services.catalog.access.change_key(change.access_key, [&](KeyRecord* key) {
    require_manager(call, key);
    if (key == nullptr) return;
    // Sealing its secret anew keeps its temporary keys from coming back to life with it.
    if (key->expires_at <= wall_time()) {
      const auto secret = services.keyring.unseal(Keyring::Purpose::access_secret, key->sealed_secret);
      if (secret) key->sealed_secret = sealed(services, *secret);
    }
    apply(call, change, *key);
  });
  const KeyRecord key = co_await changed;
  services.host_names.limit_key(key.id, key.direct, key.expires_at, /*replaces=*/true);
  answer_with_key(call, key);
}

Task<> rotate_key(Call& call, const AdminServices& services) {
  const auto change = co_await receive_key_change(call, services);
  std::string secret = auth::new_access_key().secret;
  auto changed = services.catalog.access.change_key(change.access_key, [&](KeyRecord* key) {
    require_manager(call, key);
    if (key == nullptr) return;
    require_no_more_than_own(call, *key);
    key->sealed_old_secret = std::exchange(key->sealed_secret, sealed(services, secret));
    key->old_until = time_after(change.grace_ms);
    if (change.grace_ms == 0) key->sealed_old_secret.clear();
    apply(call, change, *key);
    require_ends_in_time(call, *key);
  });
  const KeyRecord key = co_await changed;
  services.host_names.limit_key(key.id, key.direct, key.expires_at, /*replaces=*/true);
  answer_with_key(call, key, std::move(secret));
}

Task<> delete_key(Call& call, const AdminServices& services) {
  const auto change = co_await receive_key_change(call, services);
  auto deleted =
      services.catalog.access.delete_key(change.access_key, [&call](KeyRecord* key) { require_manager(call, key); });
  const KeyRecord key = co_await deleted;
  services.host_names.limit_key(key.id, protocol::DirectAccess::none, {}, /*replaces=*/true);
  answer_with_key(call, key);
}

}  // namespace crowfly::gateway::api
