#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "layout/ids.h"
#include "protocol/admin/tenancy.h"

namespace crowfly::gateway::auth {

using protocol::DirectAccess;

// Host NQNs that the embedded target admits. Each carries its permission and a signature, and is good at most until the
// gateway stops. Any thread may call it.
class HostNames {
 public:
  using Time = std::chrono::sys_time<std::chrono::milliseconds>;
  static constexpr layout::DeviceId kEveryDevice{0};

  HostNames();

  std::string issue(std::string_view access_key, DirectAccess access, layout::DeviceId device = kEveryDevice,
                    Time until = Time::max()) const;
  DirectAccess admit(std::string_view host_nqn, layout::DeviceId device) const;

  // These two narrow what has been issued.
  void limit_key(std::string_view access_key, DirectAccess most, Time until, bool replaces);
  void revoke_device(layout::DeviceId device);

 private:
  struct Limit {
    DirectAccess most{};
    Time until;
  };

  std::string mac(std::string_view claim, layout::DeviceId device) const;  // Requires the mutex.

  const std::string secret_;
  mutable std::mutex mutex_;
  std::map<std::string, Limit, std::less<>> limits_;  // By the digest of a key's id.
  std::map<layout::DeviceId, uint64_t> revocations_;
};

}  // namespace crowfly::gateway::auth
