#include "sidecar/cache/memory_cache.h"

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
  Entry(PagePool& pool, const ChunkKey& name) : key(name), pool_(pool) {}
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry() { pool_.give_back(pages()); }

  std::span<const PagePool::Page> pages() const { return std::span(pages_).first(page_count_); }
  bool take_pages() {
    if (pool_.take(std::span(pages_).first(key.bytes / kBlockBytes))) page_count_ = key.bytes / kBlockBytes;
    return page_count_ > 0;
  }

  const ChunkKey key;
  uint8_t uses = 0;
  bool is_indexed = false;

 private:
  uint8_t page_count_ = 0;
  std::array<PagePool::Page, kEntryBytes / kBlockBytes> pages_{};
  PagePool& pool_;
};

MemoryCache::MemoryCache(uint64_t bytes)
    : pool_(bytes - bytes / kIndexShare),
      most_entries_(bytes / kBytesPerEntry + kSpareEntries),
      ghosts_(bytes / kEntryBytes + 1) {}

MemoryCache::EntryPtr MemoryCache::find(const ChunkKey& key, bool counts_as_use) {
  const std::lock_guard lock(mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  if (counts_as_use && found->second->uses < kMostUses) ++found->second->uses;
  return found->second;
}

void MemoryCache::copy(const Entry& entry, std::span<std::byte> into) const { pool_.read(entry.pages(), into); }

void MemoryCache::insert(const ChunkKey& key, std::span<const std::byte> bytes) {
  if (bytes.size() > pool_.capacity_bytes()) return;
  const auto entry = std::make_shared<Entry>(pool_, key);
  std::unique_lock lock(mutex_);
  if (index_.contains(key)) return;
  while (small_.size() + main_.size() >= most_entries_ || !entry->take_pages()) {
    if (small_.empty() && main_.empty()) return;  // Readers hold all the rest.
    evict_one();
  }
  lock.unlock();
  pool_.write(entry->pages(), bytes);
  const uint64_t hash = ChunkKey::Hash()(key);
  lock.lock();
  entry->is_indexed = pool_.keeps(entry->pages()) && index_.emplace(key, entry).second;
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

bool MemoryCache::shrink(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (!pool_.shrink(bytes)) return false;
  for (Queue* queue : {&small_, &main_}) {
    std::erase_if(*queue, [&](const std::shared_ptr<Entry>& entry) {
      if (pool_.keeps(entry->pages())) return false;
      if (queue == &small_) small_bytes_ -= entry->key.bytes;
      if (entry->is_indexed) index_.erase(entry->key);
      return true;
    });
  }
  return true;
}

void MemoryCache::evict_one() {
  const bool is_small = main_.empty() || small_bytes_ > pool_.capacity_bytes() / kSmallQueueShare ||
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

}  // namespace crowfly::sidecar
