#pragma once

// The messages by which an operator looks after devices, redundancy and the catalog. See docs/reference/protocol.md.

#include <string>

#include "crowfly/admin.h"
#include "layout/ids.h"

namespace crowfly::protocol {

inline constexpr size_t kMaxLostObjects = 10'000;  // In the reply to GET lost.

// POST redundancy, answered by 204.
struct RedundancyRequest {
  std::string bucket;
  std::string redundancy;  // Empty for the cluster's.
};

// POST device, answered by 204.
struct DeviceRequest {
  layout::DeviceId device{};
  std::string action;  // "drain", "undrain", "forget" or "fill".
};

// The reply to POST add-device, which takes an AddDeviceRequest.
struct AddDeviceReply {
  layout::DeviceId device{};
};

// POST scrub and POST snapshot, answered by 204.
struct EmptyRequest {};

// POST resume, answered by 204.
struct ResumeRequest {
  bool writers_are_gone = false;
};

// POST move-catalog, answered by a MovedCatalog.
struct MoveCatalogRequest {
  std::string url;
};

}  // namespace crowfly::protocol
