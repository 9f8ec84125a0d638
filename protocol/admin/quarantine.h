#pragma once

// The messages by which an operator sees and releases quarantine. docs/reference/protocol.md says what each means.

#include <cstdint>
#include <vector>

#include "crowfly/admin.h"
#include "protocol/data/messages.h"

namespace crowfly::protocol {

inline Controller controller_of(const HeldController& held) {
  return {layout::DeviceId{held.device}, held.path, held.host_nqn, held.id, held.head};
}

// POST quarantine.
struct QuarantineRequest {
  layout::BlobId after_reservation;
  layout::DeviceId after_device{};
};
struct QuarantineReply {
  std::vector<Quarantined> entries;
  bool truncated = false;
};

// The reply to POST release-quarantine, which takes a ReleaseQuarantineRequest.
struct ReleaseQuarantineReply {
  uint64_t bytes = 0;
};

}  // namespace crowfly::protocol
