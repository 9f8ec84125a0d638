#pragma once

// The bytes of each value. Every whole 4 KiB block has the CRC32C of a block of zeroes, so that a read of blocks that
// were reused, deallocated or never written passes its checksums: only the protocol can keep it from the caller.

#include <cstddef>
#include <vector>

#include "test/simulation/history.h"

namespace crowfly::simulation {

using Bytes = std::vector<std::byte>;

inline constexpr size_t kMaxValueBytes = 5 << 20;

class Payloads {
 public:
  Value add();  // Of a random size.
  size_t size_of(Value value) const { return sizes_.at(value - 1); }
  Bytes bytes_of(Value value, size_t offset = 0, size_t length = SIZE_MAX) const;

  // Each fails the run if the bytes are any others.
  void verify(Value value, size_t offset, std::span<const std::byte> bytes) const;
  Value identify(std::span<const std::byte> whole) const;

  // Off for a run whose disks lose writes, which nothing but checksums can show. Set it before any bytes are made.
  bool evades_checksums = true;

 private:
  std::vector<size_t> sizes_;
};

}  // namespace crowfly::simulation
