#include "target/admin_commands.h"

#include <algorithm>
#include <cstring>

#include "sdk/fabric/address.h"
#include "sdk/fabric/nvme/identity.h"
#include "target/capabilities.h"

namespace crowfly::target {
namespace {

constexpr uint32_t kVersion = 0x00010300;  // NVMe 1.3.

// The queue size, contiguous queues, 7.5 s to become ready, and the NVM command set.
constexpr uint64_t kCapabilities = (kMaxQueueEntries - 1) | 1U << 16 | 15U << 24 | uint64_t{1} << 37;

void fill_with_text(std::span<char> field, std::string_view text) {
  std::ranges::fill(field, ' ');
  text.copy(field.data(), field.size());
}

template <class Page>
AdminAnswer with_page(Page page) {
  static_assert(sizeof page == NVME_IDENTIFY_DATA_SIZE);
  const auto bytes = nvme::bytes_of(page);
  return {.data = {bytes.begin(), bytes.end()}};
}

nvme_id_ctrl describe_controller(const Controller& controller) {
  nvme_id_ctrl page{};
  const bool discovers = controller.volume == nullptr;
  const std::string_view nqn = discovers ? fabric::kDiscoveryNqn : controller.volume->nqn();
  fill_with_text(page.sn, discovers ? "discovery" : controller.volume->serial());
  fill_with_text(page.mn, nvme::kSoftwareTargetModel);
  fill_with_text(page.fr, CROWFLY_VERSION);
  std::ranges::copy(nqn, page.subnqn);
  page.cmic = NVME_CTRL_CMIC_MULTI_CTRL;
  page.mdts = std::countr_zero(kMaxTransferBytes / 4096);
  page.cntlid = controller.id;
  page.ver = kVersion;
  page.ctratt = NVME_CTRL_CTRATT_128_ID | NVME_CTRL_CTRATT_TBKAS;
  page.cntrltype = discovers ? NVME_CTRL_CNTRLTYPE_DISCOVERY : NVME_CTRL_CNTRLTYPE_IO;
  page.lpa = discovers ? NVME_CTRL_LPA_EXTENDED : 0;
  page.kas = kExpiryGranularity / std::chrono::milliseconds(100);
  page.sqes = 0x66;
  page.cqes = 0x44;
  page.maxcmd = kMaxQueueEntries;
  page.nn = discovers ? 0 : kNamespaceId;
  page.oncs = NVME_CTRL_ONCS_DSM;
  page.vwc = NVME_CTRL_VWC_PRESENT;
  page.sgls = 1 | NVME_CTRL_SGLS_OFFSET | NVME_CTRL_SGLS_TPORT;
  page.ioccsz = (sizeof(nvme::Capsule) + kInCapsuleBytes) / 16;
  page.iorcsz = sizeof(nvme::Response) / 16;
  page.msdbd = 1;
  return page;
}

nvme_id_ns describe_namespace(const Controller& controller) {
  nvme_id_ns page{};
  page.nsze = page.ncap = page.nuse = controller.volume->block_count();
  page.nmic = NVME_NS_NMIC_SHARED;
  page.nsattr = controller.access == Access::write ? 0 : NVME_NS_NSATTR_WRITE_PROTECTED;
  page.lbaf[0].ds = std::countr_zero(controller.volume->block_bytes());
  return page;
}

AdminAnswer identify(const nvme::Capsule& capsule, const Controller& controller) {
  using List = std::array<uint32_t, 1024>;
  const AdminAnswer no_namespace{{NVME_SC_INVALID_NS}};
  const uint32_t subject = capsule.dword10 & 0xFF;
  if (controller.volume == nullptr && subject != NVME_IDENTIFY_CNS_CTRL) return {{NVME_SC_INVALID_FIELD}};
  switch (subject) {
    case NVME_IDENTIFY_CNS_CTRL:
      return with_page(describe_controller(controller));
    case NVME_IDENTIFY_CNS_NS:
      return capsule.nsid == kNamespaceId ? with_page(describe_namespace(controller)) : no_namespace;
    case NVME_IDENTIFY_CNS_NS_ACTIVE_LIST:
      return with_page(List{capsule.nsid < kNamespaceId ? kNamespaceId : 0});
    case NVME_IDENTIFY_CNS_NS_DESC_LIST:  // A file has no lasting unique id, so the list is empty.
      return capsule.nsid == kNamespaceId ? with_page(List{}) : no_namespace;
    default:
      return {{NVME_SC_INVALID_FIELD}};
  }
}

// Only the whole SMART log. A file does not wear, and its media errors are the small reads that failed.
AdminAnswer log_page(const nvme::Capsule& capsule, const Controller& controller) {
  if ((capsule.dword10 & 0xFF) != NVME_LOG_LID_SMART) return {{nvme::specific_status(NVME_SC_INVALID_LOG_PAGE)}};
  nvme_smart_log page{};
  if (capsule.dword10 >> 16 != sizeof page / 4 - 1 || capsule.dword12 != 0) return {{NVME_SC_INVALID_FIELD}};
  page.avail_spare = 100;
  const uint64_t errors = controller.volume->media_errors();
  std::memcpy(page.media_errors, &errors, sizeof errors);
  const auto bytes = nvme::bytes_of(page);
  return {.data = {bytes.begin(), bytes.end()}};
}

Answer get_property(uint32_t offset, const Controller& controller) {
  const uint32_t configuration = controller.configuration;
  const uint32_t shutdown = NVME_CC_SHN(configuration) != 0 ? NVME_CSTS_SHST_CMPLT << NVME_CSTS_SHST_SHIFT : 0;
  switch (offset) {
    case NVME_REG_CAP:
      return {.result = kCapabilities};
    case NVME_REG_VS:
      return {.result = kVersion};
    case NVME_REG_CC:
      return {.result = configuration};
    case NVME_REG_CSTS:
      return {.result = NVME_CC_EN(configuration) | shutdown};
    default:
      return {NVME_SC_INVALID_FIELD};
  }
}

Answer set_property(uint32_t offset, uint32_t value, Controller& controller, Controllers& controllers) {
  if (offset != NVME_REG_CC) return {NVME_SC_INVALID_FIELD};
  controller.configuration = value;
  if (!controller.is_enabled()) controllers.cut_io_queues(controller);
  return {NVME_CC_SHN(value) != 0 && controller.volume != nullptr ? controller.volume->sync() : nvme::Status{0}};
}

Answer feature(const nvme::Capsule& capsule, const Controller& controller) {
  const uint32_t id = capsule.dword10 & 0xFF;
  if (id == NVME_FEAT_FID_NUM_QUEUES) return {.result = (kMaxIoQueues - 1) << 16 | (kMaxIoQueues - 1)};
  if (id != NVME_FEAT_FID_KATO && id != NVME_FEAT_FID_VOLATILE_WC) return {NVME_SC_INVALID_FIELD};
  if (capsule.opcode == nvme_admin_set_features) return {nvme::specific_status(NVME_SC_FEATURE_NOT_CHANGEABLE)};
  return {.result = id == NVME_FEAT_FID_KATO ? static_cast<uint64_t>(controller.keep_alive_timeout.count()) : 1};
}

}  // namespace

AdminAnswer run_admin_command(const nvme::Capsule& capsule, Controller& controller, Controllers& controllers) {
  if (capsule.is_fabrics(nvme_fabrics_type_property_get)) return {get_property(capsule.dword11, controller)};
  if (capsule.is_fabrics(nvme_fabrics_type_property_set)) {
    return {set_property(capsule.dword11, capsule.dword12, controller, controllers)};
  }
  if (!controller.is_enabled()) return {{NVME_SC_CMD_SEQ_ERROR}};
  switch (capsule.opcode) {
    case nvme_admin_keep_alive:
      return {};
    case nvme_admin_identify:
      return identify(capsule, controller);
    case nvme_admin_get_features:
    case nvme_admin_set_features:
      return {feature(capsule, controller)};
    case nvme_admin_abort_cmd:
      return {{.result = 1}};  // "Not aborted", which is always allowed.
    case nvme_admin_get_log_page:
      if (controller.volume == nullptr) return discovery_log(capsule, controller, controllers.volumes());
      return log_page(capsule, controller);
    default:
      return {{NVME_SC_INVALID_OPCODE}};
  }
}

}  // namespace crowfly::target
