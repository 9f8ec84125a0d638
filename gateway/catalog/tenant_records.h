// What the catalog knows of who may do what.
#pragma once

#include "gateway/catalog/records.h"

namespace crowfly::gateway {

inline constexpr std::string_view kPolicySetting = "policy";
inline constexpr std::string_view kPublicAccessSetting = "public-access-block";
inline constexpr std::string_view kEncryptionSetting = "encryption";

struct TenantRecord {
  TenantId id{};
  std::string name;
  std::optional<TenantId> parent;
  PoolId pool{};
  std::string pool_name;
  uint32_t priority = 0;
  protocol::Usage usage;
};

struct Lineage {
  TenantRecord tenant;
  std::optional<TenantRecord> parent;
  uint32_t highest_sibling_priority = 0;  // Among the parent's subtenants.
};

struct KeyRecord {
  std::string id;
  std::string tenant;
  std::string sealed_secret;
  std::string sealed_old_secret;
  WallTime old_until;
  bool is_admin = false;
  protocol::DirectAccess direct{};
  WallTime created_at;
  WallTime expires_at = WallTime::max();
  std::string policy;
  std::string note;
  uint64_t policy_feed = 0;
};

struct KeyHolder {
  KeyRecord key;
  Lineage lineage;
};

struct BucketRules {
  Bucket bucket;
  Lineage owner;
  uint64_t quota_bytes = protocol::kUnlimited;
  uint64_t policy_feed = 0;
  // Its settings of these names.
  std::optional<std::string> policy;
  std::optional<std::string> public_access;
  std::optional<std::string> encryption;
  bool is_cache = false;
};

// A tenant, and perhaps its subtenants. With no name, all.
struct TenantRange {
  std::string name;
  bool with_subtenants = true;
};

struct WrappingKeyRecord {
  uint64_t id = 0;
  std::string master_key_id;
  std::string sealed;
};

}  // namespace crowfly::gateway
