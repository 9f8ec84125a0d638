#pragma once

#include <string>
#include <string_view>

namespace crowfly::gateway::auth {

enum class DirectAccess { none, read, write };

// Host NQNs that the embedded target admits. Each carries its permission and a signature, and is good until the gateway
// stops. Any thread may call it.
class HostNames {
 public:
  HostNames();

  std::string issue(std::string_view access_key, DirectAccess access) const;
  DirectAccess admit(std::string_view host_nqn) const;

 private:
  std::string secret_;
};

}  // namespace crowfly::gateway::auth
