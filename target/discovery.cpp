#include <netdb.h>

#include <algorithm>

#include "target/admin_commands.h"

namespace crowfly::target {
namespace {

// With the address at which the host has reached this target.
nvmf_disc_log_entry entry_for(int socket) {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  nvmf_disc_log_entry entry{.trtype = NVMF_TRTYPE_TCP,
                            .subtype = NVME_NQN_NVME,
                            .cntlid = nvme::kAnyController,
                            .asqsz = nvme::kAdminEntries};
  if (getsockname(socket, address, &length) != 0) return entry;
  entry.adrfam = storage.ss_family == AF_INET6 ? NVMF_ADDR_FAMILY_IP6 : NVMF_ADDR_FAMILY_IP4;
  getnameinfo(address, length, entry.traddr, sizeof entry.traddr, entry.trsvcid, sizeof entry.trsvcid,
              NI_NUMERICHOST | NI_NUMERICSERV);
  return entry;
}

}  // namespace

AdminAnswer discovery_log(const nvme::Capsule& capsule, const Controller& controller,
                          const std::list<Volume>& volumes) {
  if ((capsule.dword10 & 0xFF) != NVME_LOG_LID_DISCOVER) return {{nvme::specific_status(NVME_SC_INVALID_LOG_PAGE)}};
  std::array<uint64_t, sizeof(nvmf_discovery_log) / 8> head{1, volumes.size()};  // The generation, and the count.
  std::vector<std::byte> log;
  std::ranges::copy(nvme::bytes_of(head), std::back_inserter(log));
  for (const Volume& volume : volumes) {
    nvmf_disc_log_entry entry = entry_for(controller.admin_socket);
    std::ranges::copy(volume.nqn(), entry.subnqn);
    std::ranges::copy(nvme::bytes_of(entry), std::back_inserter(log));
  }
  const size_t offset = capsule.dword12;
  if ((capsule.dword11 & 0xFFFF) != 0 || capsule.dword13 != 0 || offset > log.size()) return {{NVME_SC_INVALID_FIELD}};
  log.erase(log.begin(), log.begin() + static_cast<ptrdiff_t>(offset));
  log.resize(4 * (size_t{capsule.dword10 >> 16} + 1));
  return {.data = std::move(log)};
}

}  // namespace crowfly::target
