#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <span>

#include "sdk/fabric/block/device_file.h"
#include "sdk/fabric/nvme/wire.h"
#include "target/target.h"

namespace crowfly::target {

namespace nvme = fabric::nvme;

using Report = std::function<void(std::string_view message)>;

// A subsystem's one namespace, and the file behind it. Any thread may use it.
class Volume {
 public:
  // Throws std::runtime_error.
  Volume(const Subsystem& subsystem, Report report);

  const std::string& nqn() const { return subsystem_.nqn; }
  // Of the machine and the file's path. Two targets with one serial never serve at once, since each locks the file.
  const std::string& serial() const { return serial_; }
  uint32_t block_bytes() const { return subsystem_.block_bytes; }
  uint64_t block_count() const { return file_.size_bytes() / block_bytes(); }
  int descriptor() const { return file_.descriptor(); }

  nvme::Status read(uint64_t offset, std::span<std::byte> data) const;
  nvme::Status write(uint64_t offset, std::span<const std::byte> data);
  void write_behind(uint64_t offset, uint64_t bytes) const { file_.write_behind(offset, bytes); }
  nvme::Status deallocate(const nvme_dsm_range& range);  // Requires that it is within the volume.
  uint64_t media_errors() const { return media_errors_; }

  // Makes every finished write durable. After one failure every write and sync fails, because the kernel has dropped
  // data and will not say so again.
  nvme::Status sync();

 private:
  const Subsystem subsystem_;
  const Report report_;
  const fabric::DeviceFile file_;
  const std::string serial_;
  std::atomic<bool> has_lost_writes_ = false;
  mutable std::atomic<uint64_t> media_errors_ = 0;

  std::mutex mutex_;
  std::condition_variable sync_ended_;
  uint64_t syncs_begun_ = 0;
  uint64_t syncs_ended_ = 0;
};

}  // namespace crowfly::target
