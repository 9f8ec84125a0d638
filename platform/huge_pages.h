#pragma once

#include <cstddef>
#include <span>

namespace crowfly::platform {

// Memory for bytes in bulk. In huge pages it is filled, and pinned by the kernel, much faster. It takes no room until
// it is used, and is left out of core files and children.
class HugePages {
 public:
  explicit HugePages(size_t bytes);  // Throws Error.
  HugePages(const HugePages&) = delete;
  HugePages& operator=(const HugePages&) = delete;
  ~HugePages();

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

}  // namespace crowfly::platform
