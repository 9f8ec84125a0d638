#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace crowfly::fabric {

// While it lives, each RDMA link keeps the keys that it makes for this memory. A forked child's copy does nothing.
class Registration {
 public:
  explicit Registration(std::span<std::byte> memory);  // Throws Error if it overlaps another.
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration();

 private:
  const std::span<std::byte> memory_;
  const uint64_t generation_;
};

}  // namespace crowfly::fabric
