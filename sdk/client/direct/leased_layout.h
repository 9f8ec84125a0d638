#pragma once

#include <memory>
#include <string>

#include "crowfly/requests.h"
#include "layout/lease.h"
#include "protocol/data/messages.h"
#include "sdk/client/direct/devices.h"

namespace crowfly::client {

// Where one version of an object lies.
struct LeasedLayout {
  std::string bucket;
  std::string key;
  std::string version_id;  // As it was asked for: empty for whichever was current.
  std::string customer_key;
  ObjectInfo info;              // Only its version id, if it came in a batch. The cache has none of those.
  protocol::LayoutReply reply;  // As it first came, with all its pieces.
  DeviceSet devices;

  // Only these change, and only under the lock of the LeasedLayouts that made it.
  layout::Lease lease;
  uint64_t feed = 0;
  bool superseded = false;                 // Its name may mean something else now, so only holds extend the lease.
  bool lost = false;                       // A hold was refused, as every later one would be.
  std::shared_ptr<LeasedLayout> moved_to;  // The same version, where repair has put it.
};

using LeasedLayoutPtr = std::shared_ptr<LeasedLayout>;

}  // namespace crowfly::client
