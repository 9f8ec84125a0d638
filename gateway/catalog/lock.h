#pragma once

// S3's object lock: what keeps a version from being deleted.

#include <chrono>
#include <cstdint>
#include <optional>

#include "gateway/error.h"

namespace crowfly::gateway {

using WallTime = std::chrono::sys_time<std::chrono::milliseconds>;

// Stored by number.
enum class RetentionMode { governance = 1, compliance = 2 };

struct Retention {
  RetentionMode mode{};
  WallTime until;
};

// For new versions that name none. It has days or years, and not both.
struct DefaultRetention {
  RetentionMode mode{};
  uint32_t days = 0;
  uint32_t years = 0;

  Retention starting(WallTime now) const;
};

struct Lock {
  std::optional<Retention> retention;
  std::optional<bool> legal_hold;

  bool is_set() const { return retention || legal_hold; }
  bool allows_deletion(WallTime now, bool bypass_governance) const;
  bool allows_retention(const std::optional<Retention>& wanted, WallTime now, bool bypass_governance) const;
};

Error object_is_locked();
Error bucket_has_no_lock();

}  // namespace crowfly::gateway
