#include "gateway/auth/host_names.h"

#include "gateway/auth/authenticate.h"
#include "layout/text.h"

namespace crowfly::gateway::auth {
namespace {

constexpr std::string_view kReadPrefix = "nqn.2026-01.io.crowfly:host:read:";
constexpr std::string_view kWritePrefix = "nqn.2026-01.io.crowfly:host:write:";
constexpr size_t kHexDigits = 32;

std::string mac(std::string_view secret, std::string_view message) {
  return layout::to_hex(sigv4::hmac_sha256(secret, message)).substr(0, kHexDigits);
}

}  // namespace

HostNames::HostNames() : secret_(random_bytes(32)) {}

std::string HostNames::issue(std::string_view access_key, DirectAccess access) const {
  if (access == DirectAccess::none) return {};
  const std::string claim = std::string(access == DirectAccess::write ? kWritePrefix : kReadPrefix) +
                            sigv4::sha256_hex(access_key).substr(0, kHexDigits / 2) + ':';
  return claim + mac(secret_, claim);
}

DirectAccess HostNames::admit(std::string_view host_nqn) const {
  const size_t signature = host_nqn.rfind(':') + 1;
  if (!same_signature(host_nqn.substr(signature), mac(secret_, host_nqn.substr(0, signature))))
    return DirectAccess::none;
  return host_nqn.starts_with(kWritePrefix) ? DirectAccess::write : DirectAccess::read;
}

}  // namespace crowfly::gateway::auth
