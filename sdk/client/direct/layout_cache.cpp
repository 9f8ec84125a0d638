#include "sdk/client/direct/layout_cache.h"

namespace crowfly::client {
namespace {

constexpr size_t kNodeBytes = 128;  // About what a container and the allocator add to an entry.

size_t footprint(const Snapshot& snapshot) {
  size_t bytes =
      sizeof snapshot + 2 * kNodeBytes + snapshot.bucket.size() + snapshot.key.size() + snapshot.version_id.size();
  for (const auto& [name, value] : snapshot.info.headers) bytes += kNodeBytes + 2 * (name.size() + value.size());
  for (const layout::Piece& piece : snapshot.reply.layout.pieces) {
    bytes += sizeof piece;
    for (const layout::Segment& segment : piece.segments) {
      bytes += sizeof segment;
      for (const layout::Shard& shard : segment.shards) bytes += kNodeBytes + shard.checksums.size() * sizeof(uint32_t);
    }
  }
  return bytes;
}

}  // namespace

SnapshotPtr LayoutCache::find(const std::string& bucket, const std::string& key, const std::string& version_id) {
  const auto found = by_name_.find({bucket, key, version_id});
  if (found == by_name_.end()) return nullptr;
  newest_first_.splice(newest_first_.begin(), newest_first_, found->second);
  return *found->second;
}

void LayoutCache::add(const SnapshotPtr& snapshot) {
  if (const auto found = by_name_.find(name_of(*snapshot)); found != by_name_.end()) remove(found->second);
  const size_t bytes = footprint(*snapshot);
  if (bytes > max_bytes_) return;
  while (bytes_ + bytes > max_bytes_) remove(std::prev(newest_first_.end()));
  newest_first_.push_front(snapshot);
  by_name_[name_of(*snapshot)] = newest_first_.begin();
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

void LayoutCache::remove(std::list<SnapshotPtr>::iterator entry) {
  bytes_ -= footprint(**entry);
  by_name_.erase(name_of(**entry));
  newest_first_.erase(entry);
}

}  // namespace crowfly::client
