#include "sdk/engine/table_cache.h"

namespace crowfly::engine {
namespace {

constexpr size_t kMaxBytes = 16 << 20;  // Tables for some 200 GiB.
constexpr size_t kEntryOverheadBytes = 256;

size_t cost(const TableCache::Table& table) { return table->size() * sizeof(uint32_t) + kEntryOverheadBytes; }

}  // namespace

TableCache::Table TableCache::find(const std::string& digest) const {
  const std::lock_guard lock(mutex_);
  const auto found = tables_.find(digest);
  return found == tables_.end() ? nullptr : found->second;
}

void TableCache::add(const std::string& digest, const Table& table) {
  const std::lock_guard lock(mutex_);
  if (!tables_.emplace(digest, table).second) return;
  oldest_first_.push_back(digest);
  bytes_ += cost(table);
  for (; bytes_ > kMaxBytes; oldest_first_.pop_front()) bytes_ -= cost(tables_.extract(oldest_first_.front()).mapped());
}

}  // namespace crowfly::engine
