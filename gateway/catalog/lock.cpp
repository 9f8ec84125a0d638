#include "gateway/catalog/lock.h"

namespace crowfly::gateway {
namespace {

bool binds(const std::optional<Retention>& retention, WallTime now, bool bypass_governance) {
  return retention && retention->until > now && !(bypass_governance && retention->mode == RetentionMode::governance);
}

}  // namespace

Retention DefaultRetention::starting(WallTime now) const {
  const auto today = std::chrono::floor<std::chrono::days>(now);
  // A 29 February that a year lacks converts to 1 March.
  const std::chrono::sys_days anniversary{std::chrono::year_month_day(today) + std::chrono::years(years)};
  return {mode, anniversary + std::chrono::days(days) + (now - today)};
}

bool Lock::allows_deletion(WallTime now, bool bypass_governance) const {
  return !legal_hold.value_or(false) && !binds(retention, now, bypass_governance);
}

bool Lock::allows_retention(const std::optional<Retention>& wanted, WallTime now, bool bypass_governance) const {
  return !binds(retention, now, bypass_governance) ||
         (wanted && wanted->mode == retention->mode && wanted->until >= retention->until);
}

Error object_is_locked() { return {Code::access_denied, "Access Denied because object protected by object lock."}; }

Error bucket_has_no_lock() { return {Code::invalid_request, "Bucket is missing Object Lock Configuration"}; }

}  // namespace crowfly::gateway
