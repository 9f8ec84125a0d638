#include "sdk/client/direct/layout_cache.h"

namespace crowfly::client {
namespace {

constexpr size_t kNodeBytes = 128;  // About what a container and the allocator add to an entry.

}  // namespace

size_t footprint(const LeasedLayout& leased) {
  size_t bytes = sizeof leased + 2 * kNodeBytes + leased.bucket.size() + leased.key.size() + leased.version_id.size();
  for (const auto& [name, value] : leased.info.headers) bytes += kNodeBytes + 2 * (name.size() + value.size());
  for (const layout::Piece& piece : leased.reply.layout.pieces) {
    bytes += sizeof piece;
    for (const layout::Segment& segment : piece.segments) {
      bytes += sizeof segment;
      for (const layout::Shard& shard : segment.shards) bytes += kNodeBytes + shard.checksums.size() * sizeof(uint32_t);
    }
  }
  return bytes;
}

LeasedLayoutPtr LayoutCache::find(const std::string& bucket, const std::string& key, const std::string& version_id) {
  const auto found = by_name_.find({bucket, key, version_id});
  if (found == by_name_.end()) return nullptr;
  newest_first_.splice(newest_first_.begin(), newest_first_, found->second);
  return *found->second;
}

void LayoutCache::add(const LeasedLayoutPtr& leased) {
  if (const auto found = by_name_.find(name_of(*leased)); found != by_name_.end()) remove(found->second);
  const size_t bytes = footprint(*leased);
  if (bytes > max_bytes_) return;
  while (bytes_ + bytes > max_bytes_) remove(std::prev(newest_first_.end()));
  newest_first_.push_front(leased);
  by_name_[name_of(*leased)] = newest_first_.begin();
  bytes_ += bytes;
}

void LayoutCache::remove(const std::string& bucket, const std::string& key) {
  auto next = by_name_.lower_bound({bucket, key, ""});
  while (next != by_name_.end() && std::get<0>(next->first) == bucket && std::get<1>(next->first) == key) {
    remove((next++)->second);
  }
}

void LayoutCache::remove_superseded() {
  for (auto entry = newest_first_.begin(); entry != newest_first_.end();) {
    const auto candidate = entry++;
    if ((*candidate)->superseded) remove(candidate);
  }
}

void LayoutCache::remove(std::list<LeasedLayoutPtr>::iterator entry) {
  bytes_ -= footprint(**entry);
  by_name_.erase(name_of(**entry));
  newest_first_.erase(entry);
}

}  // namespace crowfly::client
