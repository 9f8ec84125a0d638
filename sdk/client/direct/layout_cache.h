#pragma once

#include <cstddef>
#include <list>
#include <string>
#include <string_view>
#include <unordered_map>

#include "sdk/client/direct/snapshot.h"

namespace crowfly::client {

// The snapshots that were used last, by bucket and key, within a bound on their memory. Not thread-safe.
class LayoutCache {
 public:
  explicit LayoutCache(size_t max_bytes) : max_bytes_(max_bytes) {}

  SnapshotPtr find(const std::string& bucket, const std::string& key);
  void add(const SnapshotPtr& snapshot);  // In place of its key's.
  void remove(const std::string& bucket, const std::string& key);
  void remove_superseded();

  const std::list<SnapshotPtr>& all() const { return newest_first_; }

 private:
  void remove(std::list<SnapshotPtr>::iterator entry);

  const size_t max_bytes_;
  size_t bytes_ = 0;
  std::list<SnapshotPtr> newest_first_;
  std::unordered_map<std::string, std::list<SnapshotPtr>::iterator> by_name_;
};

}  // namespace crowfly::client
