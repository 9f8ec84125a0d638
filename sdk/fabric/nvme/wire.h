#pragma once

// Commands and responses as NVMe over Fabrics carries them. libnvme supplies opcodes, statuses and Identify data.

#include <nvme/types.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace crowfly::fabric::nvme {

static_assert(std::endian::native == std::endian::little, "wire structs are read and written in place");
static_assert(sizeof(nvme_id_ctrl) == 4096 && sizeof(nvme_id_ns) == 4096 && sizeof(nvmf_connect_data) == 1024);

enum class SglType : uint8_t { in_capsule = 0x01, keyed = 0x40, transport = 0x5A };

// Says where a command's data is.
struct [[gnu::packed]] Sgl {
  uint64_t address = 0;
  uint64_t length : 24 = 0;
  uint64_t key : 32 = 0;  // Outside a keyed descriptor, its low byte is the length's high byte.
  SglType type : 8 = SglType::transport;
};
static_assert(sizeof(Sgl) == 16);

constexpr uint8_t kUsesSgl = 0x40;

struct Capsule {
  uint8_t opcode = 0;
  uint8_t flags = kUsesSgl;
  uint16_t id = 0;
  uint32_t nsid = 0;  // In a fabrics command, the low byte is its type.
  std::array<uint32_t, 4> unused{};
  Sgl sgl;
  uint32_t dword10 = 0;
  uint32_t dword11 = 0;
  uint32_t dword12 = 0;
  uint32_t dword13 = 0;
  uint32_t dword14 = 0;
  uint32_t dword15 = 0;

  bool is_fabrics(nvme_fctype type) const { return opcode == nvme_admin_fabrics && (nsid & 0xFF) == type; }
  bool sends_data() const { return ((opcode == nvme_admin_fabrics ? nsid : opcode) & 1) != 0; }

  // Of a read or write.
  uint64_t first_block() const { return uint64_t{dword11} << 32 | dword10; }
  uint32_t block_count() const { return (dword12 & 0xFFFF) + 1; }
  bool forces_unit_access() const { return (dword12 & 1U << 30) != 0; }

  // Of a Connect.
  uint16_t record_format() const { return dword10 & 0xFFFF; }
  uint16_t queue_id() const { return dword10 >> 16; }
  uint32_t queue_entries() const { return (dword11 & 0xFFFF) + 1; }
  bool disables_flow_control() const { return (dword11 & 1U << 18) != 0; }
  uint32_t keep_alive_ms() const { return dword12; }
};
static_assert(sizeof(Capsule) == 64 && offsetof(Capsule, sgl) == 24 && offsetof(Capsule, dword10) == 40);

// The status code type in bits 8 to 10, and the code below it. Zero is success.
using Status = uint16_t;

constexpr Status specific_status(uint8_t code) { return NVME_SCT_CMD_SPECIFIC << 8 | code; }
constexpr Status media_status(uint8_t code) { return NVME_SCT_MEDIA << 8 | code; }
constexpr Status path_status(uint8_t code) { return NVME_SCT_PATH << 8 | code; }

struct Response {
  uint64_t result = 0;
  uint16_t queue_head = 0;
  uint16_t queue_id = 0;
  uint16_t id = 0;
  uint16_t status_field = 0;  // The phase bit, the status, and advice on retrying.

  Status status() const { return status_field >> 1 & 0x7FF; }
};
static_assert(sizeof(Response) == 16);

constexpr uint16_t kAnyController = 0xFFFF;
constexpr uint32_t kAdminEntries = 32;

// The result of a refused Connect points at the field that was wrong.
constexpr uint32_t kInConnectData = 1 << 16;
constexpr uint32_t kBadControllerId = kInConnectData | offsetof(nvmf_connect_data, cntlid);
constexpr uint32_t kBadSubsystemNqn = kInConnectData | offsetof(nvmf_connect_data, subsysnqn);
constexpr uint32_t kBadHostNqn = kInConnectData | offsetof(nvmf_connect_data, hostnqn);
constexpr uint32_t kBadQueueId = 42;
constexpr uint32_t kBadQueueSize = 44;
constexpr uint32_t kBadKeepAlive = 48;

// Enabled, with the NVM command set, 4 KiB pages, 64-byte commands and 16-byte responses.
constexpr uint32_t kEnabledConfiguration = 0x00460001;

// Asks to run without submission queue flow control, which lets a TCP target leave out the response to a read.
Capsule connect_command(uint16_t queue_id, uint32_t entries, uint32_t keep_alive_ms);
Capsule get_property_command(uint32_t offset);
Capsule set_property_command(uint32_t offset, uint32_t value);
Capsule identify_command(nvme_identify_cns subject, uint32_t nsid);
Capsule log_command(nvme_cmd_get_log_lid log, size_t bytes, uint32_t offset = 0);
Capsule transfer_command(nvme_io_opcode opcode, uint32_t nsid, uint64_t first_block, uint32_t block_count);

// The specification's words for a status, and its number.
std::string describe(Status status, bool of_fabrics_command = false);

// A text field, without its padding.
std::string text_of(std::span<const char> field);

template <class Struct>
std::span<std::byte, sizeof(Struct)> bytes_of(Struct& value) {
  return std::as_writable_bytes(std::span<Struct, 1>(&value, 1));
}

}  // namespace crowfly::fabric::nvme
