#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace crowfly::layout {

// Each continues from `before`, the CRC of the bytes that came earlier.
uint32_t crc32(std::span<const std::byte> bytes, uint32_t before = 0);
uint32_t crc32c(std::span<const std::byte> bytes, uint32_t before = 0);
uint64_t crc64nvme(std::span<const std::byte> bytes, uint64_t before = 0);

// The CRC of two runs of bytes, one after the other, from the CRC of each.
uint32_t join_crc32(uint32_t first, uint32_t second, uint64_t second_bytes);
uint32_t join_crc32c(uint32_t first, uint32_t second, uint64_t second_bytes);
uint64_t join_crc64nvme(uint64_t first, uint64_t second, uint64_t second_bytes);

}  // namespace crowfly::layout
