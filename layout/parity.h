#pragma once

// Reed-Solomon over GF(2^8), as docs/reference/formats.md defines it. A shard counts as zeroes past its end.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace crowfly::layout {

// Makes some shards' bytes from the bytes that others have at the same offset.
class Coder {
 public:
  // From the data shards to the parity shards.
  static Coder for_parity(size_t data_shards, size_t parity_shards);
  // From `sources`, which are any `data_shards` different ones, to the data shards that are `wanted`.
  static Coder for_rebuilding(size_t data_shards, std::span<const size_t> sources, std::span<const size_t> wanted);

  // Adds one source's share to each output, which starts as zeroes and has room for as many bytes.
  void add(size_t source, std::span<const std::byte> bytes, std::span<std::byte* const> outputs) const;
  // The same for all the sources at once, which is faster. It overwrites the outputs.
  void make(std::span<const std::byte* const> sources, size_t bytes, std::span<std::byte* const> outputs) const;

 private:
  Coder(size_t sources, std::vector<uint8_t> rows);

  size_t sources_;
  std::vector<uint8_t> tables_;
};

}  // namespace crowfly::layout
