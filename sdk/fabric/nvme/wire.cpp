#include "sdk/fabric/nvme/wire.h"

#include <fmt/core.h>
#include <libnvme.h>

#include <string_view>

namespace crowfly::fabric::nvme {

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

Capsule transfer_command(nvme_io_opcode opcode, uint32_t nsid, uint64_t first_block, uint32_t block_count) {
  return {.opcode = static_cast<uint8_t>(opcode),
          .nsid = nsid,
          .dword10 = static_cast<uint32_t>(first_block),
          .dword11 = static_cast<uint32_t>(first_block >> 32),
          .dword12 = block_count - 1};
}

std::string describe(Status status, bool of_fabrics_command) {
  // The library's text is a name, a colon and a long explanation.
  const std::string_view text = nvme_status_to_string(status, of_fabrics_command);
  return fmt::format("{} (NVMe status {:#x})", text.substr(0, text.find(':')), status);
}

}  // namespace crowfly::fabric::nvme
