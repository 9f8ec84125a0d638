#pragma once

// The messages by which an operator sees and releases quarantine. docs/reference/protocol.md says what each means.

#include <cstdint>
#include <string>
#include <vector>

#include "protocol/data/messages.h"

namespace crowfly::protocol {

struct HeldController {
  Controller controller;
  std::string state;  // "unprobed", "connected" or "unknown".
  std::string reason;
};

// What one reservation left in quarantine on one device.
struct Quarantined {
  layout::BlobId reservation;
  layout::DeviceId device{};
  uint64_t bytes = 0;
  uint64_t since_ms = 0;  // Since 1970.
  std::string writer;     // "client" or "gateway".
  std::string bucket;     // With the key, what a client was writing. Empty if it has been deleted.
  std::string key;
  std::vector<HeldController> controllers;  // Those not yet known to be gone.
};

// POST quarantine.
struct QuarantineRequest {
  layout::BlobId after_reservation;
  layout::DeviceId after_device{};
};
struct QuarantineReply {
  std::vector<Quarantined> entries;
  bool truncated = false;
};

// POST release-quarantine.
struct ReleaseQuarantineRequest {
  layout::BlobId reservation;
  layout::DeviceId device{};  // 0 for all.
  bool writer_is_gone = false;
  bool though_connected = false;
};
struct ReleaseQuarantineReply {
  uint64_t bytes = 0;
};

}  // namespace crowfly::protocol
