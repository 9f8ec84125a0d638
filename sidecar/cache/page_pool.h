#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "platform/huge_pages.h"

namespace crowfly::sidecar {

// The cache's memory, in pages of one block. It takes memory only as it fills. Any thread may call it.
class PagePool {
 public:
  using Page = uint32_t;

  explicit PagePool(uint64_t bytes);  // Throws platform::Error.

  uint64_t capacity_bytes() const { return capacity_bytes_; }
  uint64_t used_bytes() const;
  bool take(std::span<Page> pages);  // All or none.
  void give_back(std::span<const Page> pages);
  // Gives up its last pages, once all of those have been given back. False if under half of them would be left.
  bool shrink(uint64_t bytes);
  bool keeps(std::span<const Page> pages) const;  // None of them is being given up.

  // Both take as many bytes as the pages hold.
  void write(std::span<const Page> pages, std::span<const std::byte> bytes) const;
  void read(std::span<const Page> pages, std::span<std::byte> into) const;

 private:
  void release_tail();

  const platform::HugePages memory_;
  std::atomic<uint64_t> capacity_bytes_ = memory_.bytes().size();
  mutable std::mutex mutex_;
  std::vector<Page> free_;
  uint64_t touched_bytes_ = 0;
  uint64_t retired_pages_ = 0;  // Touched, not in use, and past the capacity.
};

}  // namespace crowfly::sidecar
