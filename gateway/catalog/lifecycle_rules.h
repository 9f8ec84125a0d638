#pragma once

// A bucket's lifecycle rules, and when they fall due.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gateway/catalog/lock.h"

namespace crowfly::gateway {

// Of a rule's numbers of days, 0 means that it has no such action.
struct LifecycleRule {
  std::string id;
  bool enabled = false;

  bool has_filter = true;  // The older form has a bare prefix, and is given back as it came.
  bool has_and = false;    // Likewise an And round a single condition.
  std::optional<std::string> prefix;
  Fields tags;
  std::optional<uint64_t> larger_than;
  std::optional<uint64_t> smaller_than;

  uint32_t expiry_days = 0;
  std::optional<WallTime> expiry_date;
  std::optional<bool> removes_lone_markers;
  uint32_t noncurrent_days = 0;
  uint32_t noncurrent_kept = 0;
  uint32_t upload_days = 0;

  bool covers(std::string_view key, uint64_t size, const Fields& object_tags) const;  // Never if it is disabled.
};

using LifecycleRules = std::vector<LifecycleRule>;

struct Expiry {
  WallTime at;
  std::string rule;
};

// S3 rounds up to midnight, UTC.
WallTime days_after(WallTime start, uint32_t days);

// The earliest that the rules give a current version, and an upload.
std::optional<Expiry> object_expiry(const LifecycleRules& rules, std::string_view key, uint64_t size,
                                    const Fields& tags, WallTime modified_at);
std::optional<Expiry> upload_expiry(const LifecycleRules& rules, std::string_view key, WallTime initiated_at);

}  // namespace crowfly::gateway
