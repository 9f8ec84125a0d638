#include "sdk/fabric/nvme/wire.h"

#include <fmt/core.h>
#include <libnvme.h>

#include <algorithm>
#include <cstring>
#include <string_view>

namespace crowfly::fabric::nvme {
namespace {

struct Named {
  Status status;
  std::string_view name;
};

// Those that the commands of this host can get.
constexpr auto kStatuses = std::to_array<Named>({
    {NVME_SC_INVALID_OPCODE, "Invalid Command Opcode"},
    {NVME_SC_INVALID_FIELD, "Invalid Field in Command"},
    {NVME_SC_CMDID_CONFLICT, "Command ID Conflict"},
    {NVME_SC_DATA_XFER_ERROR, "Data Transfer Error"},
    {NVME_SC_POWER_LOSS, "Commands Aborted due to Power Loss Notification"},
    {NVME_SC_INTERNAL, "Internal Error"},
    {NVME_SC_ABORT_REQ, "Command Abort Requested"},
    {NVME_SC_ABORT_QUEUE, "Command Aborted due to SQ Deletion"},
    {NVME_SC_INVALID_NS, "Invalid Namespace or Format"},
    {NVME_SC_CMD_SEQ_ERROR, "Command Sequence Error"},
    {NVME_SC_SGL_INVALID_DATA, "Data SGL Length Invalid"},
    {NVME_SC_SGL_INVALID_TYPE, "SGL Descriptor Type Invalid"},
    {NVME_SC_AWU_EXCEEDED, "Atomic Write Unit Exceeded"},
    {NVME_SC_OP_DENIED, "Operation Denied"},
    {NVME_SC_SGL_INVALID_OFFSET, "SGL Offset Invalid"},
    {NVME_SC_HOSTID_FORMAT, "Host Identifier Inconsistent Format"},
    {NVME_SC_KAT_EXPIRED, "Keep Alive Timer Expired"},
    {NVME_SC_KAT_INVALID, "Keep Alive Timeout Invalid"},
    {NVME_SC_SANITIZE_IN_PROGRESS, "Sanitize In Progress"},
    {NVME_SC_NS_WRITE_PROTECTED, "Namespace is Write Protected"},
    {NVME_SC_CMD_INTERRUPTED, "Command Interrupted"},
    {NVME_SC_TRAN_TPORT_ERROR, "Transient Transport Error"},
    {NVME_SC_LBA_RANGE, "LBA Out of Range"},
    {NVME_SC_CAP_EXCEEDED, "Capacity Exceeded"},
    {NVME_SC_NS_NOT_READY, "Namespace Not Ready"},
    {NVME_SC_RESERVATION_CONFLICT, "Reservation Conflict"},
    {NVME_SC_FORMAT_IN_PROGRESS, "Format In Progress"},
    {specific_status(NVME_SC_READ_ONLY), "Attempted Write to Read Only Range"},
    {media_status(NVME_SC_WRITE_FAULT), "Write Fault"},
    {media_status(NVME_SC_READ_ERROR), "Unrecovered Read Error"},
    {media_status(NVME_SC_GUARD_CHECK), "End-to-end Guard Check Error"},
    {media_status(NVME_SC_ACCESS_DENIED), "Access Denied"},
    {media_status(NVME_SC_UNWRITTEN_BLOCK), "Deallocated or Unwritten Logical Block"},
    {path_status(NVME_SC_ANA_INTERNAL_PATH_ERROR), "Internal Path Error"},
    {path_status(NVME_SC_ANA_PERSISTENT_LOSS), "Asymmetric Access Persistent Loss"},
    {path_status(NVME_SC_ANA_INACCESSIBLE), "Asymmetric Access Inaccessible"},
    {path_status(NVME_SC_ANA_TRANSITION), "Asymmetric Access Transition"},
    {path_status(NVME_SC_CTRL_PATH_ERROR), "Controller Pathing Error"},
});

constexpr auto kFabricsStatuses = std::to_array<Named>({
    {specific_status(NVME_SC_CONNECT_FORMAT), "Incompatible Format"},
    {specific_status(NVME_SC_CONNECT_CTRL_BUSY), "Controller Busy"},
    {specific_status(NVME_SC_CONNECT_INVALID_PARAM), "Connect Invalid Parameters"},
    {specific_status(NVME_SC_CONNECT_RESTART_DISC), "Connect Restart Discovery"},
    {specific_status(NVME_SC_CONNECT_INVALID_HOST), "Connect Invalid Host"},
    {specific_status(NVME_SC_AUTH_REQUIRED), "Authentication Required"},
});

}  // namespace

Capsule connect_command(uint16_t queue_id, uint32_t entries, uint32_t keep_alive_ms) {
  return {.opcode = nvme_admin_fabrics,
          .nsid = nvme_fabrics_type_connect,
          .dword10 = uint32_t{queue_id} << 16,
          .dword11 = (entries - 1) | 1U << 18,
          .dword12 = keep_alive_ms};
}

Capsule get_property_command(uint32_t offset) {
  const uint32_t is_eight_bytes = offset == NVME_REG_CAP ? 1 : 0;
  return {.opcode = nvme_admin_fabrics,
          .nsid = nvme_fabrics_type_property_get,
          .dword10 = is_eight_bytes,
          .dword11 = offset};
}

Capsule set_property_command(uint32_t offset, uint32_t value) {
  return {.opcode = nvme_admin_fabrics, .nsid = nvme_fabrics_type_property_set, .dword11 = offset, .dword12 = value};
}

Capsule identify_command(nvme_identify_cns subject, uint32_t nsid) {
  return {.opcode = nvme_admin_identify, .nsid = nsid, .dword10 = subject};
}

Capsule log_command(nvme_cmd_get_log_lid log, size_t bytes, uint32_t offset) {
  const auto last_dword = static_cast<uint32_t>(bytes / 4 - 1);
  return {.opcode = nvme_admin_get_log_page, .dword10 = last_dword << 16 | log, .dword12 = offset};
}

Capsule transfer_command(nvme_io_opcode opcode, uint32_t nsid, uint64_t first_block, uint32_t block_count) {
  return {.opcode = static_cast<uint8_t>(opcode),
          .nsid = nsid,
          .dword10 = static_cast<uint32_t>(first_block),
          .dword11 = static_cast<uint32_t>(first_block >> 32),
          .dword12 = block_count - 1};
}

std::string text_of(std::span<const char> field) {
  const std::string_view text(field.data(), strnlen(field.data(), field.size()));
  return std::string(text.substr(0, text.find_last_not_of(' ') + 1));
}

std::string describe(Status status, bool of_fabrics_command) {
  const std::span<const Named> names =
      status >> 8 == NVME_SCT_CMD_SPECIFIC && of_fabrics_command ? std::span<const Named>(kFabricsStatuses) : kStatuses;
  const auto found = std::ranges::find(names, status, &Named::status);
  return fmt::format("{} (NVMe status {:#x})", found == names.end() ? "An uncommon error" : found->name, status);
}

}  // namespace crowfly::fabric::nvme
