#include "test/simulation/os/disks.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>
#include <vector>

namespace crowfly::simulation {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kPageBytes = 4096;

struct EarlierPage {
  uint64_t replaced_by = 0;  // The write's number.
  std::array<std::byte, kPageBytes> bytes{};
};

struct File {
  fs::path path;
  int descriptor = -1;  // Stays open, so that no other file gets its inode.
  std::map<uint64_t, std::vector<EarlierPage>> unsynced{};
};

struct Disks {
  std::map<ino_t, File> files;
  uint64_t writes = 0;
  WriteObserver observer;
};

Disks& disks() {
  static auto* const kDisks = new Disks;
  return *kDisks;
}

struct stat status_of(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) std::abort();
  return status;
}

// Null for what is not to be simulated. SQLite grows its shared memory by writing, under a lock of the whole program's.
File* file_of(int descriptor) {
  if (!is_simulated() || Instant::is_current()) return nullptr;
  const struct stat status = status_of(descriptor);
  if (!S_ISREG(status.st_mode)) return nullptr;
  File& file = disks().files[status.st_ino];
  if (file.descriptor < 0) {
    const fs::path link = "/proc/self/fd/" + std::to_string(descriptor);
    file = {fs::read_symlink(link), open(link.c_str(), O_RDWR)};
  }
  return file.path.native().ends_with("-shm") ? nullptr : &file;
}

void take_time(Time least, Time most) {
  sleep_for(std::max(random_time(least, most), this_process().disk_hangs_until - now()));
}

bool is_disk_failing() { return now() < this_process().disk_fails_until; }

size_t lose_unsynced(File& file) {
  const Instant instant;
  const bool loses_all = one_in(2);
  const uint64_t size = status_of(file.descriptor).st_size;
  size_t lost = 0;
  for (const auto& [offset, earlier] : std::exchange(file.unsynced, {})) {
    const size_t kept = loses_all ? 0 : random_below(earlier.size() + 1);
    if (kept == earlier.size() || offset >= size) continue;
    if (pwrite(file.descriptor, earlier[kept].bytes.data(), std::min(kPageBytes, size - offset), offset) < 0)
      std::abort();
    ++lost;
  }
  return lost;
}

// By name, since inode numbers differ from run to run.
std::map<fs::path, ino_t> files_beneath(const fs::path& folder) {
  std::map<fs::path, ino_t> files;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    struct stat status{};
    if (stat(entry.path().c_str(), &status) == 0 && S_ISREG(status.st_mode)) files[entry.path()] = status.st_ino;
  }
  return files;
}

}  // namespace

void observe_writes(WriteObserver observer) { disks().observer = std::move(observer); }

size_t lose_unsynced_writes(const fs::path& folder) {
  size_t lost = 0;
  for (const auto& [path, inode] : files_beneath(folder)) {
    if (const auto found = disks().files.find(inode); found != disks().files.end())
      lost += lose_unsynced(found->second);
  }
  return lost;
}

void remount(const fs::path& folder) {
  const Instant instant;
  const fs::path old = folder.string() + ".old";
  const auto files = files_beneath(folder);
  fs::rename(folder, old);
  fs::copy(old, folder, fs::copy_options::recursive);
  for (const auto& [path, inode] : files) {
    const auto found = disks().files.find(inode);
    if (found == disks().files.end()) continue;
    if (ftruncate(found->second.descriptor, 0) != 0) std::abort();
    File copy{path, open(path.c_str(), O_RDWR), std::exchange(found->second.unsynced, {})};
    disks().files[status_of(copy.descriptor).st_ino] = std::move(copy);
  }
  fs::remove_all(old);
}

bool is_cached(int descriptor) { return file_of(descriptor) == nullptr || (!one_in(4) && !is_disk_failing()); }

bool before_read(int descriptor, uint64_t offset) {
  if (file_of(descriptor) == nullptr) return true;
  take_time(5us, 100us);
  return !is_disk_failing() || offset < this_process().bytes_still_readable;
}

bool before_write(int descriptor, uint64_t offset, uint64_t bytes) {
  File* file = file_of(descriptor);
  if (file == nullptr) return true;
  take_time(5us, 100us);
  if (is_disk_failing()) return false;
  const Instant instant;
  if (disks().observer) disks().observer(file->path, offset, bytes);
  ++disks().writes;
  for (uint64_t page = offset / kPageBytes * kPageBytes; page < offset + bytes; page += kPageBytes) {
    EarlierPage& earlier = file->unsynced[page].emplace_back(EarlierPage{disks().writes});
    if (pread(file->descriptor, earlier.bytes.data(), kPageBytes, page) < 0) std::abort();
  }
  return true;
}

bool sync_file(int descriptor) {
  File* file = file_of(descriptor);
  if (file == nullptr) return true;
  const uint64_t covered = disks().writes;
  take_time(100us, 3ms);
  if (std::exchange(this_process().fails_next_sync, false)) {
    this_process().has_failed_sync = true;
    // As Linux does, it goes on serving the pages that it failed to write, and will not try them again.
    for (auto& [offset, earlier] : file->unsynced) {
      for (EarlierPage& page : earlier) page.replaced_by = UINT64_MAX;
    }
    return false;
  }
  for (auto& [offset, earlier] : file->unsynced) {
    const auto last = std::find_if(earlier.rbegin(), earlier.rend(),
                                   [covered](const EarlierPage& page) { return page.replaced_by <= covered; });
    earlier.erase(earlier.begin(), last.base());
  }
  std::erase_if(file->unsynced, [](const auto& entry) { return entry.second.empty(); });
  return true;
}

}  // namespace crowfly::simulation
