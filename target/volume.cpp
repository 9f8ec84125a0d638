#include "target/volume.h"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <fstream>
#include <stdexcept>
#include <system_error>

#include "sdk/fabric/address.h"

namespace crowfly::target {
namespace {

// Containers may have no machine id, and clones the same one.
std::string serial_of(const std::filesystem::path& file) {
  std::string machine_id;
  std::getline(std::ifstream("/etc/machine-id"), machine_id);
  utsname system{};
  uname(&system);
  std::error_code error;
  const std::filesystem::path path = std::filesystem::canonical(file, error);
  const std::string place = fmt::format("{} {} {}", machine_id, system.nodename, (error ? file : path).string());
  return fmt::format("{:016x}", std::hash<std::string>()(place));
}

}  // namespace

constexpr nvme::Status kWriteFault = nvme::media_status(NVME_SC_WRITE_FAULT);

Volume::Volume(const Subsystem& subsystem, Report report)
    : subsystem_(subsystem), report_(std::move(report)), file_(subsystem.file), serial_(serial_of(subsystem.file)) {
  fabric::check_nqn(nqn());
  if (block_bytes() != 512 && block_bytes() != 4096) throw std::runtime_error("the block size must be 512 or 4096");
  if (block_count() == 0) throw std::runtime_error(subsystem.file.string() + " is smaller than one block");
}

nvme::Status Volume::read(uint64_t offset, std::span<std::byte> data) const {
  if (file_.read(offset, data) == 0) return 0;
  ++media_errors_;
  return nvme::media_status(NVME_SC_READ_ERROR);
}

nvme::Status Volume::deallocate(const nvme_dsm_range& range) {
  if (range.nlb == 0) return 0;
  return file_.deallocate(range.slba * block_bytes(), uint64_t{range.nlb} * block_bytes()) == 0 ? 0 : kWriteFault;
}

nvme::Status Volume::write(uint64_t offset, std::span<const std::byte> data) {
  if (has_lost_writes_) return kWriteFault;
  const int code = file_.write(offset, data);
  if (fabric::means_no_space(code)) return NVME_SC_CAP_EXCEEDED;
  return code == 0 ? 0 : kWriteFault;
}

// One sync runs at a time, since the kernel tells only one caller of a failure. All who wait share the next.
nvme::Status Volume::sync() {
  std::unique_lock lock(mutex_);
  const uint64_t needed = syncs_begun_ + 1;
  sync_ended_.wait(lock, [&] { return syncs_ended_ >= needed || syncs_ended_ == syncs_begun_; });
  if (syncs_ended_ < needed && !has_lost_writes_) {
    ++syncs_begun_;
    lock.unlock();
    const int code = file_.sync();
    lock.lock();
    ++syncs_ended_;
    sync_ended_.notify_all();
    if (code != 0) {
      has_lost_writes_ = true;
      report_("cannot sync " + subsystem_.file.string() + ": " + std::generic_category().message(code) +
              "; writes are refused until the disk is mended and the target restarted");
    }
  }
  return has_lost_writes_ ? kWriteFault : 0;
}

}  // namespace crowfly::target
