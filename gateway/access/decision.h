// Who may do what (docs/reference/policies.md). It does no I/O.
#pragma once

#include "gateway/access/encryption_rule.h"
#include "gateway/access/policy/policy.h"
#include "gateway/auth/session_token.h"
#include "gateway/catalog/tenant_records.h"
#include "sdk/engine/share.h"

namespace crowfly::gateway::access {

enum class Role { user, admin, root };

// A temporary key acts as its parent, which all of this describes but for what `temporary` narrows.
struct Caller {
  struct Temporary {
    auth::Session session;
    std::string token;
    std::optional<Policy> policy;
    std::shared_ptr<const Caller> parent;
  };

  const sigv4::AccessKey& signing_key() const { return temporary ? temporary->session.key : key; }
  bool has_policy() const { return policy || (temporary && temporary->policy); }

  sigv4::AccessKey key;
  std::string edition;  // Of its secret. A temporary key ends when this changes.
  std::string old_secret;
  WallTime old_until;
  WallTime expires_at;
  Role role{};                    // That of a temporary key is always user,
  bool reaches_all_data = false;  // but if its parent is the root key, it has this as that has.
  protocol::DirectAccess direct{};
  TenantId tenant{};
  Account account;
  PoolId pool{};
  engine::Share share;
  uint32_t direct_priority = 0;  // The root key has none.
  std::optional<Policy> policy;
  uint64_t policy_feed = 0;
  std::optional<Temporary> temporary;
};

struct BucketAccess {
  BucketName name;
  TenantId tenant{};
  Account owner;
  PoolId pool{};
  layout::Scheme scheme;
  engine::Share share;  // For whoever has no key.
  std::optional<Policy> policy;
  uint64_t policy_feed = 0;
  bool is_restricted = false;  // Its policy is public, and its block keeps that from other tenants.
  bool encrypts = false;       // Its new objects, by its own setting or the gateway's.
  EncryptionRule encryption;
  std::vector<std::pair<std::string, uint64_t>> byte_quotas;  // Its own and its tenants', each with whose it is.
  bool is_cache = false;

  Claimant claimant() const { return is_cache ? Claimant::cache : Claimant::client; }
};

Account account_of(const TenantRecord& tenant);
std::string arn_of(const Caller& caller);

// `caller` is null for a request that is not signed, and `bucket` for an action on none, or on one yet to be made.
bool allows(const Caller* caller, const BucketAccess* bucket, Action action, std::string_view resource,
            const Facts& facts);
// Whether a Deny matches. That is all that counts of an action which needs no Allow of its own.
bool denies(const Caller* caller, const BucketAccess& bucket, Action action, std::string_view resource,
            const Facts& facts);
// False only if it would be so for every key of the bucket, and whatever the facts.
bool could_allow(const Caller* caller, const BucketAccess& bucket, Action action);
bool asks_about(const Caller* caller, const BucketAccess& bucket, Fact::Kind kind);

bool reaches_pool(const Caller& caller, PoolId pool);
// The tenants whose keys and buckets' quotas it may manage, and of which it may manage all but its own.
bool manages(const Caller& caller, std::string_view tenant);

}  // namespace crowfly::gateway::access
