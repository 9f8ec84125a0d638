#include "sdk/fabric/nvme/ana.h"

#include <algorithm>
#include <cstring>

namespace crowfly::fabric::nvme {
namespace {

constexpr size_t kMostGroups = 255;  // So that the page is within any controller's largest transfer.

template <class Number>
Number number_at(std::span<const std::byte> page, size_t offset) {
  Number number = 0;
  std::memcpy(&number, &page[offset], sizeof number);
  return number;
}

}  // namespace

bool means_standby(Status status) {
  return status >= path_status(NVME_SC_ANA_PERSISTENT_LOSS) && status <= path_status(NVME_SC_ANA_TRANSITION);
}

AnaLog::AnaLog(const nvme_id_ctrl& controller, const nvme_id_ns& space) : group_(space.anagrpid) {
  if ((controller.cmic & NVME_CTRL_CMIC_MULTI_ANA_REPORTING) == 0 || group_ == 0) return;
  page_.resize(sizeof(nvme_ana_log) +
               std::clamp<size_t>(controller.nanagrpid, 1, kMostGroups) * sizeof(nvme_ana_group_desc));
}

Capsule AnaLog::command() const {
  Capsule capsule = log_command(NVME_LOG_LID_ANA, page_.size());
  capsule.nsid = NVME_NSID_ALL;
  capsule.dword10 |= NVME_LOG_ANA_LSP_RGO_GROUPS_ONLY << 8;
  return capsule;
}

PathState AnaLog::state() const {
  using Group = nvme_ana_group_desc;
  if (!is_reported()) return PathState::optimized;
  uint64_t at = sizeof(nvme_ana_log);
  for (auto groups = number_at<uint16_t>(page_, offsetof(nvme_ana_log, ngrps));
       groups > 0 && at + sizeof(Group) <= page_.size(); --groups) {
    if (number_at<uint32_t>(page_, at + offsetof(Group, grpid)) == group_) {
      const int state = number_at<uint8_t>(page_, at + offsetof(Group, state)) & 0xF;
      if (state == NVME_ANA_STATE_OPTIMIZED) return PathState::optimized;
      return state == NVME_ANA_STATE_NONOPTIMIZED ? PathState::non_optimized : PathState::standby;
    }
    at += sizeof(Group) + uint64_t{4} * number_at<uint32_t>(page_, at + offsetof(Group, nnsids));
  }
  return PathState::optimized;
}

}  // namespace crowfly::fabric::nvme
