#include "sidecar/cache/memory_cache.h"

#include <sys/mman.h>

#include <cstring>

#include "platform/descriptor.h"

namespace crowfly::sidecar {
namespace {

using layout::kBlockBytes;

// The index takes under 400 bytes an entry, so with no more entries than this it fits in its share.
constexpr uint64_t kBytesPerEntry = 16 << 10;
constexpr uint64_t kIndexShare = 32;
constexpr size_t kSpareEntries = 16'384;
constexpr uint64_t kSmallQueueShare = 10;
constexpr uint8_t kMostUses = 3;

}  // namespace

class MemoryCache::Entry {
 public:
  Entry(MemoryCache& cache, const ChunkKey& name) : owner(cache), key(name) {}
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry() { owner.give_back(*this); }

  MemoryCache& owner;
  const ChunkKey key;
  std::array<uint32_t, kEntryBytes / kBlockBytes> pages{};
  uint8_t page_count = 0;
  uint8_t uses = 0;
  bool is_indexed = false;
};

MemoryCache::MemoryCache(uint64_t bytes)
    : most_entries_(bytes / kBytesPerEntry + kSpareEntries), ghosts_(bytes / kEntryBytes + 1) {
  const size_t size = (bytes - bytes / kIndexShare) / kBlockBytes * kBlockBytes;
  if (size == 0) return;
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) platform::throw_system_error("cannot map the cache's memory");
  arena_ = {static_cast<std::byte*>(start), size};
  // Huge pages make the first filling much faster. A core file or a child has no use for any of it.
  for (const int advice : {MADV_HUGEPAGE, MADV_DONTDUMP, MADV_DONTFORK}) madvise(start, size, advice);
}

MemoryCache::~MemoryCache() {
  if (!arena_.empty()) munmap(arena_.data(), arena_.size());
}

MemoryCache::EntryPtr MemoryCache::find(const ChunkKey& key, bool counts_as_use) {
  const std::lock_guard lock(mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  if (counts_as_use && found->second->uses < kMostUses) ++found->second->uses;
  return found->second;
}

void MemoryCache::copy(const Entry& entry, std::span<std::byte> into) const {
  for (size_t page = 0; page < entry.page_count; ++page) {
    std::memcpy(&into[page * kBlockBytes], page_at(entry.pages[page]), kBlockBytes);
  }
}

void MemoryCache::insert(const ChunkKey& key, std::span<const std::byte> bytes) {
  if (bytes.size() > arena_.size()) return;
  const auto entry = std::make_shared<Entry>(*this, key);
  std::unique_lock lock(mutex_);
  if (index_.contains(key)) return;
  while (small_.size() + main_.size() >= most_entries_ || !take_pages(*entry)) {
    if (small_.empty() && main_.empty()) return;  // Readers hold all the rest.
    evict_one();
  }
  lock.unlock();
  for (size_t page = 0; page < entry->page_count; ++page) {
    std::memcpy(page_at(entry->pages[page]), &bytes[page * kBlockBytes], kBlockBytes);
  }
  const uint64_t hash = ChunkKey::Hash()(key);
  lock.lock();
  entry->is_indexed = index_.emplace(key, entry).second;
  if (!entry->is_indexed) return;
  if (ghost_of(hash) == hash >> 32) return main_.push_back(entry);
  small_.push_back(entry);
  small_bytes_ += key.bytes;
}

void MemoryCache::erase(const ChunkKey& key) {
  const std::lock_guard lock(mutex_);
  const auto erased = index_.extract(key);
  if (erased) erased.mapped()->is_indexed = false;
}

uint64_t MemoryCache::used_bytes() const {
  const std::lock_guard lock(pages_mutex_);
  return (touched_pages_ - free_pages_.size()) * kBlockBytes;
}

void MemoryCache::evict_one() {
  const bool is_small = main_.empty() || small_bytes_ > arena_.size() / kSmallQueueShare ||
                        small_.size() > most_entries_ / kSmallQueueShare;
  Queue& queue = is_small ? small_ : main_;
  std::shared_ptr<Entry> entry = std::move(queue.front());
  queue.pop_front();
  if (is_small) small_bytes_ -= entry->key.bytes;
  if (!entry->is_indexed) return;
  if (entry->uses > 0) {
    entry->uses = is_small ? 0 : entry->uses - 1;
    return main_.push_back(std::move(entry));
  }
  const uint64_t hash = ChunkKey::Hash()(entry->key);
  if (is_small) ghost_of(hash) = hash >> 32;
  index_.erase(entry->key);
}

bool MemoryCache::take_pages(Entry& entry) {
  const auto count = static_cast<uint8_t>(entry.key.bytes / kBlockBytes);
  const std::lock_guard lock(pages_mutex_);
  if (free_pages_.size() + arena_.size() / kBlockBytes - touched_pages_ < count) return false;
  for (; entry.page_count < count; ++entry.page_count) {
    if (free_pages_.empty()) free_pages_.push_back(touched_pages_++);
    entry.pages[entry.page_count] = free_pages_.back();
    free_pages_.pop_back();
  }
  return true;
}

void MemoryCache::give_back(const Entry& entry) {
  const std::lock_guard lock(pages_mutex_);
  free_pages_.insert(free_pages_.end(), entry.pages.rend() - entry.page_count, entry.pages.rend());
}

}  // namespace crowfly::sidecar
