// The messages by which tenants, keys and pools are managed. docs/reference/protocol.md says what each means.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "protocol/priority.h"

namespace crowfly::protocol {

// Stored by number.
enum class DirectAccess { none = 0, read = 1, write = 2 };
inline constexpr std::array<std::string_view, 3> kDirectAccessNames{"none", "read", "write"};

// As a quota, a lifetime or a time. It is how a change removes one.
inline constexpr uint64_t kUnlimited = INT64_MAX;
inline constexpr size_t kMaxPageEntries = 1'000;

struct Usage {
  uint64_t bytes = 0;
  uint64_t objects = 0;
  uint64_t quota_bytes = kUnlimited;
  uint64_t quota_objects = kUnlimited;
};

// POST create-tenant and set-tenant, answered by a Tenant; and delete-tenant. What is absent stays as it is.
struct TenantChange {
  std::string name;  // A subtenant's is PARENT/NAME.
  std::optional<uint64_t> quota_bytes;
  std::optional<uint64_t> quota_objects;
  std::optional<uint32_t> priority;
  std::optional<std::string> pool;
};

struct Tenant {
  std::string name;
  std::string account;
  std::string canonical_id;
  uint32_t priority = 0;
  std::string pool;
  Usage usage;  // With its subtenants'.
};

// POST tenants, keys and usage. Each lists what the caller may see, of one tenant and its subtenants if that is named.
struct PageRequest {
  std::string tenant;
  std::string after;
};

template <class Entry>
struct Page {
  std::vector<Entry> entries;
  std::string next;  // The next request's `after`. Empty on the last page.
};

// POST create-key, set-key, rotate-key and delete-key, answered by a Key.
struct KeyChange {
  std::string access_key;  // For all but the first,
  std::string tenant;      // and for that.
  std::optional<bool> admin;
  std::optional<std::string> direct;
  std::optional<uint64_t> expires_in_ms;
  std::optional<std::string> policy;  // Empty for none.
  std::optional<std::string> note;
  uint64_t grace_ms = 0;  // For which a rotation leaves the old secret good.
};

struct Key {
  std::string access_key;
  std::string secret_key;  // Only when it is new.
  std::string tenant;
  bool admin = false;
  std::string direct;
  uint64_t created_ms = 0;  // Since 1970.
  uint64_t expires_ms = kUnlimited;
  std::string policy;
  std::string note;
};

// POST set-quota, answered by a BucketUsage.
struct QuotaChange {
  std::string bucket;
  std::optional<uint64_t> quota_bytes;
  std::optional<uint64_t> quota_objects;
};

// POST set-cache, answered by a BucketUsage.
struct CacheChange {
  std::string bucket;
  std::optional<uint64_t> size_bytes;  // kUnlimited makes it an ordinary bucket.
};

struct BucketUsage {
  std::string bucket;
  std::string tenant;
  std::string pool;
  Usage usage;
  uint64_t cache_bytes = 0;  // 0 for an ordinary bucket.
  uint64_t evictions = 0;
};

// POST create-pool, extend-pool and delete-pool. These and pools are answered by a Page of every PoolStatus.
struct PoolChange {
  std::string name;
  std::vector<std::string> jbofs;
};

struct PoolStatus {
  std::string name;
  std::vector<std::string> jbofs;
  uint64_t devices = 0;
  std::string scheme;
  uint64_t usable_bytes = 0;
};

// POST audit, answered by a Page of the log's lines, oldest first.
struct AuditRequest {
  uint32_t last = 0;
};

}  // namespace crowfly::protocol
