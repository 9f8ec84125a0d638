#include "sdk/client/direct/fallbacks.h"

#include <fmt/core.h>

namespace crowfly::client {
namespace {

using Reason = FallbackNeeded::Reason;

constexpr std::chrono::seconds kRememberedFor{60};

const char* name(Reason reason) {
  constexpr std::array kNames{"not_crowfly", "no_permission", "no_fabric", "declined"};
  return kNames.at(static_cast<size_t>(reason));
}

}  // namespace

Error FallbackNeeded::as_error() const {
  return {ErrorKind::no_direct_path, fmt::format("no direct path ({}): {}", name(reason_), what())};
}

bool Fallbacks::try_direct(Direction direction) {
  if (path_ != Path::automatic) return path_ == Path::direct;
  const std::lock_guard lock(mutex_);
  const std::optional<Suspension>& suspension = suspensions_.at(static_cast<size_t>(direction));
  if (!suspension || clock_.now() >= suspension->until) return true;
  ++counts_[name(suspension->reason)].count;
  return false;
}

void Fallbacks::take(Direction direction, const FallbackNeeded& fallback) {
  if (path_ == Path::direct) throw fallback.as_error();
  count(name(fallback.reason()), fallback.what(), "using plain S3");
  // A gateway declines one object, not the client.
  if (fallback.reason() == Reason::declined) return;
  const std::lock_guard lock(mutex_);
  const Suspension suspension{fallback.reason(), clock_.now() + kRememberedFor};
  suspensions_.at(static_cast<size_t>(direction)) = suspension;
  // A key that may not write may still read.
  if (fallback.reason() != Reason::no_permission) suspensions_.fill(suspension);
}

void Fallbacks::note_next_path(const std::string& detail) { count("next_path", detail, "using another path"); }

void Fallbacks::count(const std::string& reason, const std::string& detail, const char* consequence) {
  std::unique_lock lock(mutex_);
  Fallback& entry = counts_[reason];
  entry = {reason, detail, entry.count + 1};
  if (entry.count > 1) return;
  lock.unlock();
  diagnostics_.log(LogLevel::warning, fmt::format("{} ({}): {}", consequence, reason, detail));
}

std::vector<Fallback> Fallbacks::list() const {
  const std::lock_guard lock(mutex_);
  std::vector<Fallback> all;
  all.reserve(counts_.size());
  for (const auto& [reason, entry] : counts_) all.push_back(entry);
  return all;
}

}  // namespace crowfly::client
