#pragma once

// The headers of NVMe/TCP's protocol data units. Neither our host nor our target negotiates digests.

#include <array>
#include <cstdint>

#include "sdk/fabric/nvme/wire.h"

namespace crowfly::fabric::tcp {

enum class PduType : uint8_t {
  initialize_request = 0,
  initialize_response = 1,
  host_termination = 2,
  target_termination = 3,
  command = 4,
  response = 5,
  host_data = 6,
  target_data = 7,
  ready_to_transfer = 9,
};

constexpr uint8_t kDigestFlags = 0x03;
constexpr uint8_t kLastData = 0x04;
constexpr uint8_t kSuccess = 0x08;  // On a read's last data: no response follows.

// Connect's data, and any admin command's, may always go in the capsule up to this size.
constexpr uint32_t kAdminInCapsuleBytes = 8192;
constexpr uint8_t kMaxAlignment = 31;

struct Header {
  PduType type{};
  uint8_t flags = 0;
  uint8_t header_bytes = 0;
  uint8_t data_offset = 0;
  uint32_t total_bytes = 0;
};
static_assert(sizeof(Header) == 8);

struct InitializePdu {
  Header header;
  uint16_t version = 0;
  uint8_t alignment = 0;  // Data sent to this side starts at a multiple of 4 * (alignment + 1) in its PDU.
  uint8_t digests = 0;
  uint32_t limit = 0;  // From a host, its R2Ts per command less one; from a target, its data bytes per PDU.
  std::array<uint8_t, 112> reserved{};
};
static_assert(sizeof(InitializePdu) == 128);

struct CommandPdu {
  Header header;
  nvme::Capsule capsule;
};
static_assert(sizeof(CommandPdu) == 72);

struct ResponsePdu {
  Header header;
  nvme::Response response;
};
static_assert(sizeof(ResponsePdu) == 24);

// Data in either direction, or a target's request for data (R2T).
struct TransferPdu {
  Header header;
  uint16_t command_id = 0;
  uint16_t tag = 0;
  uint32_t offset = 0;
  uint32_t length = 0;
  uint32_t reserved = 0;
};
static_assert(sizeof(TransferPdu) == 24);

enum class Fault : uint16_t {
  invalid_header = 1,
  out_of_sequence = 2,
  data_out_of_range = 4,
  data_limit_exceeded = 5,
  unsupported_parameter = 6,
};

struct TerminationPdu {
  Header header;
  Fault fault{};
  std::array<uint8_t, 14> detail{};
};
static_assert(sizeof(TerminationPdu) == 24);

// The header of a Pdu that `data_bytes` follow, after any padding that the receiver's alignment needs.
template <class Pdu>
constexpr Header header_for(PduType type, uint32_t data_bytes = 0, uint8_t alignment = 0, uint8_t flags = 0) {
  if (data_bytes == 0) return {type, flags, sizeof(Pdu), 0, sizeof(Pdu)};
  const uint32_t unit = 4 * (alignment + 1);
  const uint32_t offset = (sizeof(Pdu) + unit - 1) / unit * unit;
  return {type, flags, sizeof(Pdu), static_cast<uint8_t>(offset), offset + data_bytes};
}

}  // namespace crowfly::fabric::tcp
