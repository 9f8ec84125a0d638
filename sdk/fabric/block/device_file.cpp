#include "sdk/fabric/block/device_file.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <map>
#include <mutex>

#include "sdk/fabric/queue.h"

namespace crowfly::fabric {
namespace {

template <class Byte, class Call>
int transfer_all(Call call, int file, uint64_t offset, std::span<Byte> data) {
  while (!data.empty()) {
    const ssize_t moved = call(file, data.data(), data.size(), static_cast<off_t>(offset));
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return moved == 0 ? ENODATA : errno;
    data = data.subspan(moved);
    offset += moved;
  }
  return 0;
}

platform::Descriptor open_for_update(const std::string& path) {
  const std::string what = "cannot open " + path;
  return {open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOCTTY), what};
}

std::shared_ptr<std::atomic<int>> sync_failure_of(const struct stat& file) {
  static std::mutex mutex;
  static std::map<std::pair<dev_t, ino_t>, std::weak_ptr<std::atomic<int>>> open_files;
  const std::lock_guard lock(mutex);
  auto& known = open_files[{file.st_dev, file.st_ino}];
  auto failure = known.lock();
  if (!failure) known = failure = std::make_shared<std::atomic<int>>(0);
  return failure;
}

}  // namespace

DeviceFile::DeviceFile(const std::string& path) : file_(open_for_update(path)) {
  struct stat status{};
  if (fstat(file_.get(), &status) != 0) platform::throw_system_error("cannot examine the file");
  sync_failure_ = sync_failure_of(status);
  is_regular_ = S_ISREG(status.st_mode);
  if (is_regular_) {
    size_bytes_ = status.st_size;
  } else if (!S_ISBLK(status.st_mode)) {
    throw Error(path + " is neither a regular file nor a block device");
  } else if (ioctl(file_.get(), BLKGETSIZE64, &size_bytes_) != 0 || ioctl(file_.get(), BLKSSZGET, &block_bytes_) != 0) {
    platform::throw_system_error("cannot read the device's size");
  }
}

int DeviceFile::read(uint64_t offset, std::span<std::byte> data) const {
  return transfer_all(pread, file_.get(), offset, data);
}

int DeviceFile::read_cached(uint64_t offset, std::span<std::byte> data) const {
  if (!can_tell_cached_) return EAGAIN;
  const iovec whole{data.data(), data.size()};
  const ssize_t got = preadv2(file_.get(), &whole, 1, static_cast<off_t>(offset), RWF_NOWAIT);
  if (got < 0 && errno == EOPNOTSUPP) can_tell_cached_ = false;
  return got == std::ssize(data) ? 0 : EAGAIN;
}

int DeviceFile::write(uint64_t offset, std::span<const std::byte> data) const {
  if (*sync_failure_ != 0) return *sync_failure_;
  return transfer_all(pwrite, file_.get(), offset, data);
}

void DeviceFile::write_behind(uint64_t offset, uint64_t bytes) const {
  constexpr uint64_t kLeastBytes = 256 << 10;  // Smaller writes gain more from being merged with their neighbours.
  if (bytes < kLeastBytes) return;
  // With a flag that waits, this would take the news of a failure from the next sync.
  sync_file_range(file_.get(), static_cast<off_t>(offset), static_cast<off_t>(bytes), SYNC_FILE_RANGE_WRITE);

  constexpr uint64_t kCachedBytes = 160 << 20;  // The disk has mostly finished with what is older.
  std::unique_lock lock(mutex_);
  recent_writes_.push_back({offset, bytes});
  for (recent_bytes_ += bytes; recent_bytes_ > kCachedBytes; lock.lock()) {
    const Range oldest = recent_writes_.front();
    recent_writes_.pop_front();
    recent_bytes_ -= oldest.bytes;
    lock.unlock();
    // This leaves pages that are not yet on the disk.
    posix_fadvise(file_.get(), static_cast<off_t>(oldest.offset), static_cast<off_t>(oldest.bytes),
                  POSIX_FADV_DONTNEED);
  }
}

int DeviceFile::sync() const {
  if (*sync_failure_ == 0 && fdatasync(file_.get()) != 0) *sync_failure_ = errno;
  return *sync_failure_;
}

int DeviceFile::deallocate(uint64_t offset, uint64_t bytes) const {
  std::array<uint64_t, 2> range{offset, bytes};
  const int result = is_regular_ ? fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                             static_cast<off_t>(offset), static_cast<off_t>(bytes))
                                 : ioctl(file_.get(), BLKDISCARD, range.data());
  return result == 0 || errno == EOPNOTSUPP ? 0 : errno;
}

}  // namespace crowfly::fabric
