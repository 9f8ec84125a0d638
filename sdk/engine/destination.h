#pragma once

#include <concepts>
#include <cstddef>
#include <span>

namespace crowfly::engine {

// The way into memory that the CPU cannot address, such as a GPU's.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;

  // Returns once the bytes are there, or throws a std::exception. Several engine threads may call it at once, and do
  // nothing else meanwhile.
  virtual void copy_in(std::byte* address, std::span<const std::byte> bytes) = 0;
};

// Where a read's bytes go. Chunks land in host memory and are decoded there, with no copy where they fit it. For device
// memory they are decoded in the engine's own, so only verified bytes reach it, and the CPU never touches `bytes`.
struct Destination {
  Destination() = default;
  Destination(std::convertible_to<std::span<std::byte>> auto&& host) : bytes(host) {}
  Destination(DeviceMemory& memory, std::byte* address, size_t size) : bytes(address, size), device(&memory) {}

  bool is_host() const { return device == nullptr; }

  std::span<std::byte> bytes;
  DeviceMemory* device = nullptr;
};

}  // namespace crowfly::engine
