#include "gateway/auth/host_names.h"

#include "platform/random.h"
#include "platform/text.h"
#include "protocol/sigv4.h"

namespace crowfly::gateway::auth {
namespace {

constexpr std::string_view kReadPrefix = "nqn.2026-01.io.crowfly:host:read:";
constexpr std::string_view kWritePrefix = "nqn.2026-01.io.crowfly:host:write:";
constexpr std::string_view kUntil = "until-";
constexpr size_t kMacDigits = 32;
constexpr size_t kKeyDigits = 16;

std::string digest_of(std::string_view access_key) { return sigv4::sha256_hex(access_key).substr(0, kKeyDigits); }

}  // namespace

HostNames::HostNames() : secret_(platform::random_bytes(32)) {}

std::string HostNames::mac(std::string_view claim, layout::DeviceId device) const {
  const auto revoked = revocations_.find(device);
  const std::string message = std::to_string(number(device)) + '.' +
                              std::to_string(revoked == revocations_.end() ? 0 : revoked->second) + ' ' +
                              std::string(claim);
  return platform::to_hex(sigv4::hmac_sha256(secret_, message)).substr(0, kMacDigits);
}

std::string HostNames::issue(std::string_view access_key, DirectAccess access, layout::DeviceId device,
                             Time until) const {
  if (access == DirectAccess::none) return {};
  std::string claim(access == DirectAccess::write ? kWritePrefix : kReadPrefix);
  if (until != Time::max()) claim.append(kUntil).append(std::to_string(until.time_since_epoch().count())).append(":");
  claim += digest_of(access_key) + ':';
  const std::lock_guard lock(mutex_);
  return claim + mac(claim, device);
}

DirectAccess HostNames::admit(std::string_view host_nqn, layout::DeviceId device) const {
  const std::string_view claim = host_nqn.substr(0, host_nqn.rfind(':') + 1);
  const std::string_view given = host_nqn.substr(claim.size());
  const std::lock_guard lock(mutex_);
  if (!platform::same_secret(given, mac(claim, kEveryDevice)) && !platform::same_secret(given, mac(claim, device)))
    return DirectAccess::none;
  const DirectAccess claimed = claim.starts_with(kWritePrefix) ? DirectAccess::write : DirectAccess::read;
  const auto now = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
  if (const size_t at = claim.find(kUntil); at != claim.npos) {
    const std::string_view rest = claim.substr(at + kUntil.size());
    if (now >= Time(std::chrono::milliseconds(platform::parse_number(rest.substr(0, rest.find(':'))).value_or(0))))
      return DirectAccess::none;
  }
  const auto limit = limits_.find(claim.substr(claim.size() - 1 - kKeyDigits, kKeyDigits));
  if (limit == limits_.end()) return claimed;
  return now < limit->second.until ? std::min(claimed, limit->second.most) : DirectAccess::none;
}

void HostNames::limit_key(std::string_view access_key, DirectAccess most, Time until, bool replaces) {
  const std::lock_guard lock(mutex_);
  const auto [limit, is_new] = limits_.try_emplace(digest_of(access_key));
  if (is_new || replaces) limit->second = {most, until};
}

void HostNames::revoke_device(layout::DeviceId device) {
  const std::lock_guard lock(mutex_);
  ++revocations_[device];
}

}  // namespace crowfly::gateway::auth
