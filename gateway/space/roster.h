#pragma once

#include <map>
#include <mutex>
#include <set>

#include "layout/messages.h"
#include "sdk/fabric/queue.h"

namespace crowfly::gateway {

// What the operator vouches for, by the JBOF's name.
struct TrustedJbofs {
  std::set<std::string> flush;
  std::set<std::string> address;
};

// The devices of a running gateway, and how to reach them. Any thread may call it.
class Roster {
 public:
  Roster(layout::DeviceList own, layout::DeviceList for_clients, TrustedJbofs trusted);

  const layout::ClusterState& cluster() const { return cluster_; }  // With the epoch of the start.
  layout::DeviceList own() const;
  // A device that needs a signed host NQN has a `host_nqn`, to replace.
  layout::DeviceList for_clients() const;
  void put(const layout::Device& device);  // One that clients reach as the gateway does.

  bool trusts_address(const std::string& jbof) const { return trusted_.address.contains(jbof); }

  void note_health(layout::DeviceId device, fabric::Health health);
  fabric::Health health(layout::DeviceId device) const;  // With no flush_risk in a JBOF that is trusted.

 private:
  const layout::ClusterState cluster_;
  const TrustedJbofs trusted_;
  mutable std::mutex mutex_;
  layout::DeviceList own_;
  layout::DeviceList for_clients_;
  std::map<layout::DeviceId, fabric::Health> health_;
};

}  // namespace crowfly::gateway
