#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <string>
#include <string_view>
#include <tuple>

#include "sdk/client/direct/leased_layout.h"

namespace crowfly::client {

size_t footprint(const LeasedLayout& leased);  // About how much memory it takes.

// The layouts that were used last, by the bucket, key and version id that were asked for, within a bound on their
// memory. Not thread-safe.
class LayoutCache {
 public:
  explicit LayoutCache(size_t max_bytes) : max_bytes_(max_bytes) {}

  LeasedLayoutPtr find(const std::string& bucket, const std::string& key, const std::string& version_id);
  void add(const LeasedLayoutPtr& leased);                         // In place of any of its name.
  void remove(const std::string& bucket, const std::string& key);  // With every version.
  void remove_superseded();

  const std::list<LeasedLayoutPtr>& all() const { return newest_first_; }

 private:
  using Name = std::tuple<std::string_view, std::string_view, std::string_view>;  // Of the entry's own strings.

  static Name name_of(const LeasedLayout& leased) { return {leased.bucket, leased.key, leased.version_id}; }
  void remove(std::list<LeasedLayoutPtr>::iterator entry);

  const size_t max_bytes_;
  size_t bytes_ = 0;
  std::list<LeasedLayoutPtr> newest_first_;
  std::map<Name, std::list<LeasedLayoutPtr>::iterator> by_name_;
};

}  // namespace crowfly::client
