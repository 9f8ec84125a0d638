#pragma once

#include <map>
#include <mutex>
#include <set>

#include "protocol/data/messages.h"
#include "sdk/fabric/queue.h"

namespace crowfly::gateway {

// What the operator vouches for, by the JBOF's name.
struct TrustedJbofs {
  std::set<std::string> flush;
  std::set<std::string> address;
};

// The devices of a running gateway, and how to reach them. Any thread may call it.
class DeviceRegistry {
 public:
  DeviceRegistry(protocol::DeviceList own, protocol::DeviceList for_clients, TrustedJbofs trusted);

  const protocol::ClusterState& cluster() const { return cluster_; }  // With the epoch of the start.
  protocol::DeviceList own() const;
  // A device that needs a signed host NQN has a `host_nqn`, to replace.
  protocol::DeviceList for_clients() const;
  void put(const protocol::Device& device);  // One that clients reach as the gateway does.

  bool trusts_address(const std::string& jbof) const { return trusted_.address.contains(jbof); }

  void note_health(layout::DeviceId device, fabric::Health health);
  fabric::Health health(layout::DeviceId device) const;  // With no flush_risk in a JBOF that is trusted.

 private:
  const protocol::ClusterState cluster_;
  const TrustedJbofs trusted_;
  mutable std::mutex mutex_;
  protocol::DeviceList own_;
  protocol::DeviceList for_clients_;
  std::map<layout::DeviceId, fabric::Health> health_;
};

}  // namespace crowfly::gateway
