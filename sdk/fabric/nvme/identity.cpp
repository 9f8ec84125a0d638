#include "sdk/fabric/nvme/identity.h"

#include <fmt/format.h>

#include <algorithm>

namespace crowfly::fabric::nvme {
namespace {

constexpr uint16_t kIntel = 0x8086;
constexpr uint8_t kSpdkArbitrationBurst = 6;

bool is_zero(std::span<const uint8_t> bytes) {
  return std::ranges::all_of(bytes, [](uint8_t byte) { return byte == 0; });
}

std::string printable(std::span<const char> field) {
  std::string text = text_of(field);
  std::ranges::replace_if(text, [](char one) { return one < ' ' || one > '~'; }, '?');
  return text;
}

// Such as 25.09, if its firmware revision has that form.
std::string spdk_release(const nvme_id_ctrl& controller) {
  const std::string revision = printable(controller.fr);
  return revision.find('.') == 2 ? revision : "";
}

// Its model can be set, its old releases give no vendor, and with passthrough the firmware revision is the drive's.
bool is_spdk(const nvme_id_ctrl& controller) {
  const bool is_intels = controller.vid == kIntel && controller.ssvid == kIntel;
  return text_of(controller.mn).starts_with("SPDK") ||
         (controller.rab == kSpdkArbitrationBurst && (is_intels || !spdk_release(controller).empty()));
}

}  // namespace

// Not the firmware, which an upgrade changes, nor the namespace's ids, which Linux makes anew at each boot.
std::string head_of(const nvme_id_ctrl& controller, const std::string& ip_address) {
  const std::string model = printable(controller.mn);
  std::string head = fmt::format("{}, serial {}", model, printable(controller.sn));
  if (!is_zero(controller.fguid)) head += fmt::format(", FRU {:02x}", fmt::join(controller.fguid, ""));
  if (controller.domainid != 0) head += fmt::format(", domain {}", uint16_t{controller.domainid});
  // Other targets' heads may share a serial.
  if (model != kSoftwareTargetModel) head += ", at " + ip_address;
  return head;
}

// SPDK's default serial is all zeroes, and its guides give SPDK00000000000001. With passthrough it shows the serial and
// FRU of the drive, which heads share.
bool is_anonymous(const nvme_id_ctrl& controller) {
  if (is_spdk(controller) && spdk_release(controller).empty()) return true;
  if (!is_zero(controller.fguid) || controller.domainid != 0) return false;
  const std::string serial = printable(controller.sn);
  return serial.find_first_not_of("0 ") == std::string::npos || serial.starts_with("SPDK00000000");
}

// SPDK's VWC bit settles nothing: it was always set, and since 26.09 is clear for back ends that cannot flush.
std::string flush_risk_of(const nvme_id_ctrl& controller) {
  if (!is_spdk(controller)) return {};
  const std::string release = spdk_release(controller);
  const bool has_the_setting = release.empty() || release >= "25.09";
  return fmt::format(
      "its target is SPDK{}, which {}, so a power cut can lose acknowledged objects; {}, or use only drives with no "
      "volatile write cache, and then give the gateway --trust-flush with the JBOF's name",
      release.empty() ? "" : " " + release,
      has_the_setting ? "drops Flush unless it is set up to pass it on" : "never passes Flush on to an NVMe drive",
      has_the_setting ? "export aio bdevs, or NVMe bdevs with bdev_nvme_set_options --enable-flush"
                      : "export aio bdevs, or upgrade to 25.09 and set bdev_nvme_set_options --enable-flush");
}

// A drive's temperature is in kelvins, and one with no spare blocks left gives a warning.
bool describes_a_drive(const nvme_smart_log& page) {
  return page.critical_warning != 0 || !is_zero(page.temperature) || page.avail_spare != 0 || page.percent_used != 0 ||
         !is_zero(page.media_errors);
}

}  // namespace crowfly::fabric::nvme
