#include "sidecar/cache/disk_cache.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "platform/error.h"

namespace crowfly::sidecar {
namespace {

// The rest of a set is left to chunks that have not been read back yet, so that a scan displaces only those.
constexpr ptrdiff_t kMostProtected = DiskCache::kWays * 3 / 4;

struct Slot {
  ChunkKey key;
  uint64_t checksum = 0;
  uint64_t used_at = 0;  // Counted within its set. 0 if it is empty.
  uint64_t was_read = 0;
};

uint64_t slot_checksum(const ChunkKey& key, std::span<const std::byte> bytes) {
  return layout::crc64nvme(bytes, key.hash());
}

std::filesystem::path made(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) platform::throw_system_error("cannot make the cache's folder " + folder.string(), error.value());
  return folder;
}

}  // namespace

// A set's slots, locked.
class DiskCache::Set {
 public:
  Set(DiskCache& cache, const ChunkKey& key)
      : cache_(cache),
        key_(key),
        number_(key.hash() % cache.sets_),
        lock_(cache.set_mutexes_[number_ % cache.set_mutexes_.size()]) {
    if (!cache_.note(pread(cache_.file_.get(), slots_.data(), sizeof slots_, start()) == sizeof slots_)) slots_ = {};
  }

  Slot* find() {
    auto* const slot = std::ranges::find(slots_, key_, &Slot::key);
    return slot == slots_.end() ? nullptr : slot;
  }

  Slot& victim() {
    const auto is_protected = [](const Slot& slot) { return slot.was_read != 0; };
    const bool takes_protected = std::ranges::count_if(slots_, is_protected) > kMostProtected;
    return *std::ranges::min_element(slots_, {}, [&](const Slot& slot) {
      return std::pair(slot.used_at != 0 && is_protected(slot) != takes_protected, slot.used_at);
    });
  }

  uint64_t next_time() const { return std::ranges::max(slots_, {}, &Slot::used_at).used_at + 1; }
  off_t place_of(const Slot& slot) const {
    return start() + layout::kBlockBytes + (&slot - slots_.data()) * kEntryBytes;
  }
  bool store() {
    return cache_.note(pwrite(cache_.file_.get(), slots_.data(), sizeof slots_, start()) == sizeof slots_);
  }

 private:
  off_t start() const { return number_ * kSetBytes; }

  DiskCache& cache_;
  const ChunkKey& key_;
  const uint64_t number_;
  const std::lock_guard<std::mutex> lock_;
  std::array<Slot, kWays> slots_{};
  static_assert(sizeof slots_ <= layout::kBlockBytes);
};

DiskCache::DiskCache(const std::filesystem::path& folder, std::optional<uint64_t> bytes) : lock_(made(folder)) {
  const std::string path = folder / "crowfly-chunks-1";
  file_ = {open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600), "cannot open " + path};
  struct stat status{};
  if (fstat(file_.get(), &status) != 0) platform::throw_system_error("cannot examine " + path);
  if (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    throw platform::Error(path + " would hold objects' bytes, but is not this user's alone; remove it");
  }
  if (bytes > std::filesystem::space(folder).capacity) {
    throw platform::Error("the drive that has " + folder.string() + " is smaller than --cache-dir-size");
  }
  if (!bytes) bytes = status.st_size > 0 ? status.st_size : std::filesystem::space(folder).available / 2;
  sets_ = std::max<uint64_t>(*bytes / kSetBytes, 1);
  if (ftruncate(file_.get(), static_cast<off_t>(size_bytes())) != 0)
    platform::throw_system_error("cannot size " + path);
  posix_fadvise(file_.get(), 0, 0, POSIX_FADV_RANDOM);
}

bool DiskCache::note(bool succeeded) {
  if (!succeeded && !has_warned_.test_and_set()) {
    spdlog::warn("the cache's file is failing, or its drive is full, so less is cached; check --cache-dir");
  }
  return succeeded;
}

bool DiskCache::read(const ChunkKey& key, std::span<std::byte> into) {
  Set set(*this, key);
  Slot* const slot = set.find();
  if (slot == nullptr) return false;
  const bool is_sound = note(pread(file_.get(), into.data(), into.size(), set.place_of(*slot)) == std::ssize(into)) &&
                        slot_checksum(key, into) == slot->checksum;
  *slot = is_sound ? Slot{key, slot->checksum, set.next_time(), 1} : Slot{};
  set.store();
  return is_sound;
}

bool DiskCache::write(const ChunkKey& key, std::span<const std::byte> bytes) {
  const uint64_t checksum = slot_checksum(key, bytes);
  Set set(*this, key);
  Slot* const found = set.find();
  Slot& slot = found != nullptr ? *found : set.victim();
  if (!note(pwrite(file_.get(), bytes.data(), bytes.size(), set.place_of(slot)) == std::ssize(bytes))) return false;
  slot = {key, checksum, set.next_time(), 0};
  return set.store();
}

void DiskCache::erase(const ChunkKey& key) {
  Set set(*this, key);
  if (Slot* const slot = set.find()) {
    *slot = {};
    set.store();
  }
}

}  // namespace crowfly::sidecar
