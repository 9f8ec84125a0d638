#include "gateway/access/directory.h"

#include <spdlog/spdlog.h>

#include <mutex>

#include "gateway/access/public_access.h"
#include "platform/text.h"

namespace crowfly::gateway::access {
namespace {

constexpr size_t kMaxCachedBytes = 64 << 20;
constexpr size_t kBytesOfAnEntry = 1 << 10;
constexpr size_t kBytesPerPolicyByte = 8;

engine::Share share_of(const Lineage& lineage) {
  const TenantRecord& top = lineage.parent ? *lineage.parent : lineage.tenant;
  return {static_cast<uint64_t>(top.id), static_cast<uint64_t>(lineage.tenant.id), top.priority,
          lineage.parent ? lineage.tenant.priority : protocol::kMediumPriority};
}

// A client knows nothing of other clients, so a subtenant's is scaled for its most favoured sibling to get the
// parent's.
uint32_t direct_priority_of(const Lineage& lineage) {
  if (!lineage.parent) return lineage.tenant.priority;
  return std::max(1U, lineage.parent->priority * lineage.tenant.priority / lineage.highest_sibling_priority);
}

// What was stored was valid. Should it ever not be, that must close doors rather than open them.
template <class Read>
Policy stored_policy(const std::string& whose, const Read& read) try {
  return read();
} catch (const Error& error) {
  spdlog::error("{} now denies everything, until its policy is replaced: {}", whose, error.what());
  return Policy::denying_all();
}

std::shared_ptr<BucketAccess> access_to(const BucketRules& rules, bool always_encrypts) {
  const Bucket& bucket = rules.bucket;
  auto access = std::make_shared<BucketAccess>();
  access->name = BucketName(bucket.name, bucket.id);
  access->tenant = bucket.tenant;
  access->owner = account_of(rules.owner.tenant);
  access->pool = bucket.pool;
  access->scheme = bucket.scheme;
  access->is_cache = rules.is_cache;
  access->share = share_of(rules.owner);
  access->policy_feed = rules.policy_feed;
  access->encryption = EncryptionRule::of(rules.encryption.value_or(""));
  access->encrypts = access->encryption.encrypts || always_encrypts;
  if (rules.policy) {
    access->policy =
        stored_policy("the bucket " + bucket.name, [&] { return Policy::for_bucket(*rules.policy, bucket.name); });
    access->is_restricted = access->policy->is_public() && PublicAccess::of(rules.public_access).restricts_buckets;
  }
  const auto add_quota = [&](std::string name, uint64_t bytes) {
    if (bytes != protocol::kUnlimited) access->byte_quotas.emplace_back(std::move(name), bytes);
  };
  add_quota("bucket " + bucket.name, rules.quota_bytes);
  add_quota("tenant " + rules.owner.tenant.name, rules.owner.tenant.usage.quota_bytes);
  if (const auto& parent = rules.owner.parent) add_quota("tenant " + parent->name, parent->usage.quota_bytes);
  return access;
}

// The devices cannot judge by a policy, so it gets no more of them than it has a use for.
protocol::DirectAccess most_direct_under(const Policy& policy) {
  if (policy.has_use_for("PutObject")) return protocol::DirectAccess::write;
  return policy.has_use_for("GetObject") || policy.has_use_for("GetObjectVersion") ? protocol::DirectAccess::read
                                                                                   : protocol::DirectAccess::none;
}

std::shared_ptr<Caller> narrowed(const std::shared_ptr<const Caller>& parent, auth::Session session,
                                 std::string token) {
  auto caller = std::make_shared<Caller>(*parent);
  caller->role = Role::user;
  caller->old_secret.clear();
  std::optional<Policy> policy;
  if (!session.policy.empty()) {
    policy = stored_policy("the temporary key " + session.key.id, [&] { return Policy::for_key(session.policy); });
    caller->direct = std::min(caller->direct, most_direct_under(*policy));
  }
  caller->temporary = Caller::Temporary{std::move(session), std::move(token), std::move(policy), parent};
  return caller;
}

}  // namespace

template <class Entry>
std::shared_ptr<const Entry> Directory::Cache<Entry>::find(const std::string& name,
                                                           std::optional<uint64_t> access_version) const {
  const std::shared_lock lock(mutex_);
  const auto found = access_version == access_version_ ? entries_.find(name) : entries_.end();
  return found == entries_.end() ? nullptr : found->second;
}

// `access_version` is from before the entry was looked up.
template <class Entry>
void Directory::Cache<Entry>::add(const std::string& name, std::optional<uint64_t> access_version,
                                  std::shared_ptr<const Entry> entry, size_t policy_bytes) {
  const std::lock_guard lock(mutex_);
  if (!access_version || *access_version < access_version_) return;
  if (std::exchange(access_version_, *access_version) != *access_version || bytes_ > kMaxCachedBytes) {
    entries_.clear();
    bytes_ = 0;
  }
  bytes_ += kBytesOfAnEntry + kBytesPerPolicyByte * policy_bytes;
  entries_[name] = std::move(entry);
}

std::shared_ptr<Caller> Directory::caller_of(const KeyHolder& holder) const {
  const auto& [key, lineage] = holder;
  auto caller = std::make_shared<Caller>();
  if (key.id == root_key_.id) {
    caller->key = root_key_;
    caller->role = Role::root;
    caller->reaches_all_data = true;
  } else {
    auto secret = keyring_.unseal(Keyring::Purpose::access_secret, key.sealed_secret);
    if (!secret) return nullptr;
    caller->key = {key.id, std::move(*secret)};
    caller->edition = key.sealed_secret;
    caller->role = key.is_admin ? Role::admin : Role::user;
    caller->direct_priority = direct_priority_of(lineage);
  }
  if (!key.sealed_old_secret.empty()) {
    caller->old_secret = keyring_.unseal(Keyring::Purpose::access_secret, key.sealed_old_secret).value_or("");
    caller->old_until = key.old_until;
  }
  caller->expires_at = key.expires_at;
  caller->direct = key.direct;
  caller->tenant = lineage.tenant.id;
  caller->account = account_of(lineage.tenant);
  caller->pool = lineage.tenant.pool;
  caller->share = share_of(lineage);
  caller->policy_feed = key.policy_feed;
  if (!key.policy.empty())
    caller->policy = stored_policy("the key " + key.id, [&] { return Policy::for_key(holder.key.policy); });
  return caller;
}

Task<std::shared_ptr<const Caller>> Directory::caller(std::string access_key) {
  const std::optional<uint64_t> access_version = catalog_.version();
  if (auto known = callers_.find(access_key, access_version)) co_return known;
  std::optional<KeyHolder> holder;
  if (access_key == root_key_.id) {
    holder.emplace();
    holder->key.id = access_key;
    holder->key.direct = protocol::DirectAccess::write;
    holder->lineage = co_await catalog_.find_lineage(kRootTenant);
  } else {
    holder = co_await catalog_.find_key(access_key);
  }
  std::shared_ptr<const Caller> found = holder ? caller_of(*holder) : nullptr;
  if (found) callers_.add(access_key, access_version, found, holder->key.policy.size());
  co_return found;
}

Task<std::shared_ptr<const Caller>> Directory::temporary_caller(std::string access_key, std::string token) {
  const std::optional<uint64_t> access_version = catalog_.version();
  if (auto known = temporary_callers_.find(token, access_version); known && known->signing_key().id == access_key)
    co_return known;
  std::optional<auth::Session> session = auth::open_token(keyring_, token);
  if (!session || session->key.id != access_key) {
    throw Error(
        Code::invalid_token,
        "The session token is not one that this cluster issued with that access key. A lasting key takes no token.");
  }
  const auto parent = co_await caller(session->parent_id);
  if (!parent || !session->is_under(parent->key, parent->edition)) {
    throw Error(Code::invalid_access_key_id,
                "The temporary key has ended, because the key that made it was deleted, was rotated or has expired.",
                {{"AWSAccessKeyId", access_key}});
  }
  const size_t policy_bytes = token.size() + (parent->policy ? kMaxPolicyBytes : 0);
  std::shared_ptr<const Caller> found = narrowed(parent, std::move(*session), token);
  temporary_callers_.add(token, access_version, found, policy_bytes);
  co_return found;
}

Task<std::shared_ptr<const BucketAccess>> Directory::bucket(BucketName name) {
  const std::optional<uint64_t> access_version = catalog_.version();
  if (auto known = buckets_.find(name, access_version); known && name.admits(known->name.id)) co_return known;
  const BucketRules rules = co_await catalog_.bucket_rules(name);
  std::shared_ptr<const BucketAccess> found = access_to(rules, always_encrypts_);
  buckets_.add(name, access_version, found, rules.policy ? rules.policy->size() : 0);
  co_return found;
}

Task<bool> Directory::has_account(std::string name) {
  try {
    if (const auto number = platform::parse_number(name)) {
      auto found = catalog_.find_lineage(TenantId{*number - 1});
      const Lineage lineage = co_await found;
      co_return account_of(lineage.tenant).is_called(name);
    }
    const TenantRange only{name, false};
    auto found = catalog_.list_tenants(only, "", 1);
    co_await found;
    co_return true;
  } catch (const Error& error) {
    if (error.code() != Code::no_such_entity) throw;
  }
  co_return false;
}

Task<> Directory::require_known(std::set<Policy::Principal> named) {
  for (const Policy::Principal& principal : named) {
    const std::string& account = principal.account;
    bool is_known = account.empty();
    if (!is_known) is_known = co_await has_account(account);
    if (!is_known) {
      throw malformed_policy("there is no tenant " + account +
                             "; `crowfly admin tenant list` shows a tenant's name and its number of 12 digits");
    }
    if (principal.access_key.empty()) continue;
    const auto key = co_await caller(principal.access_key);
    if (key && (account.empty() || key->account.is_called(account))) continue;
    throw malformed_policy((account.empty() ? "there is" : "the tenant " + account + " has") + " no access key " +
                           principal.access_key + "; `crowfly admin key list` shows their ids");
  }
}

}  // namespace crowfly::gateway::access
