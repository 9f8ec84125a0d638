#include "gateway/catalog/lifecycle_rules.h"

#include <algorithm>

namespace crowfly::gateway {
namespace {

void keep_earlier(std::optional<Expiry>& earliest, WallTime at, const LifecycleRule& rule) {
  if (!earliest || at < earliest->at) earliest = Expiry{at, rule.id};
}

}  // namespace

bool LifecycleRule::covers(std::string_view key, uint64_t size, const Fields& object_tags) const {
  const auto object_has = [&](const auto& tag) {
    return std::find(object_tags.begin(), object_tags.end(), tag) != object_tags.end();
  };
  return enabled && (!prefix || key.starts_with(*prefix)) && (!larger_than || size > *larger_than) &&
         (!smaller_than || size < *smaller_than) && std::all_of(tags.begin(), tags.end(), object_has);
}

WallTime days_after(WallTime start, uint32_t days) {
  constexpr std::chrono::sys_days kLastThatClientsParse = std::chrono::year(9999) / 12 / 30;
  return std::min(kLastThatClientsParse,
                  std::chrono::floor<std::chrono::days>(start) + std::chrono::days(int64_t{days} + 1));
}

std::optional<Expiry> object_expiry(const LifecycleRules& rules, std::string_view key, uint64_t size,
                                    const Fields& tags, WallTime modified_at) {
  std::optional<Expiry> earliest;
  for (const LifecycleRule& rule : rules) {
    if (!rule.covers(key, size, tags)) continue;
    if (rule.expiry_days > 0) keep_earlier(earliest, days_after(modified_at, rule.expiry_days), rule);
    if (rule.expiry_date) keep_earlier(earliest, *rule.expiry_date, rule);
  }
  return earliest;
}

std::optional<Expiry> upload_expiry(const LifecycleRules& rules, std::string_view key, WallTime initiated_at) {
  std::optional<Expiry> earliest;
  for (const LifecycleRule& rule : rules) {
    if (rule.upload_days == 0 || !rule.covers(key, 0, {})) continue;
    keep_earlier(earliest, days_after(initiated_at, rule.upload_days), rule);
  }
  return earliest;
}

}  // namespace crowfly::gateway
