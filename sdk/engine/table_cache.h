#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

namespace crowfly::engine {

// Long shards' checksum tables by their digests, so an entry cannot go stale. Any thread may call it.
class TableCache {
 public:
  // As it lies on the device, in little-endian words: the checksums, and then any tags.
  using Table = std::shared_ptr<const std::vector<uint32_t>>;

  Table find(const std::string& digest) const;
  void add(const std::string& digest, const Table& table);

 private:
  mutable std::mutex mutex_;
  std::unordered_map<std::string, Table> tables_;
  std::deque<std::string> oldest_first_;
  size_t bytes_ = 0;
};

}  // namespace crowfly::engine
