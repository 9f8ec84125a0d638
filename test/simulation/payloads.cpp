#include "test/simulation/payloads.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "layout/crc.h"
#include "test/simulation/os/scheduler.h"
#include "test/simulation/record.h"

namespace crowfly::simulation {
namespace {

constexpr size_t kBlock = 4096;

void fill_block(Value value, uint64_t number, bool evades_checksums, std::span<std::byte> block) {
  for (uint64_t word = 0; word < kBlock / 8; ++word) {
    const uint64_t bits = word == 0 ? value : (value << 40 | number << 9 | word) * 0x9E3779B97F4A7C15;
    std::memcpy(&block[word * 8], &bits, 8);
  }
  if (!evades_checksums) return;
  // Ending with its own remainder leaves the register as zeroes would.
  static const uint32_t kOfZeroes = layout::crc32c(std::array<std::byte, kBlock - 4>{});
  const uint32_t remainder = layout::crc32c(block.first(kBlock - 4)) ^ kOfZeroes;
  std::memcpy(&block[kBlock - 4], &remainder, 4);
}

}  // namespace

Value Payloads::add() {
  const size_t most = one_in(25) ? kMaxValueBytes : one_in(8) ? 2 << 20 : one_in(2) ? 256 << 10 : 64 << 10;
  sizes_.push_back((1 + random_below(most / kBlock)) * kBlock - (one_in(4) ? random_below(kBlock - 8) : 0));
  return sizes_.size();
}

Bytes Payloads::bytes_of(Value value, size_t offset, size_t length) const {
  const size_t end = offset + std::min(length, size_of(value) - offset);
  const size_t first = offset / kBlock;
  Bytes bytes(((end + kBlock - 1) / kBlock - first) * kBlock);
  for (size_t at = 0; at < bytes.size(); at += kBlock) {
    fill_block(value, first + at / kBlock, evades_checksums, std::span(bytes).subspan(at));
  }
  bytes.erase(bytes.begin(), bytes.begin() + offset % kBlock);
  bytes.resize(end - offset);
  return bytes;
}

void Payloads::verify(Value value, size_t offset, std::span<const std::byte> bytes) const {
  const Bytes right = bytes_of(value, offset, bytes.size());
  if (right.size() == bytes.size() && std::memcmp(right.data(), bytes.data(), bytes.size()) == 0) return;
  const size_t wrong = std::ranges::mismatch(right, bytes).in1 - right.begin();
  fail("wrong bytes", fmt::format("a read of value {} is wrong from byte {}", value, offset + wrong));
}

Value Payloads::identify(std::span<const std::byte> whole) const {
  Value value = kAbsent;
  std::memcpy(&value, whole.data(), std::min(whole.size(), sizeof value));
  if (value == kAbsent || value > sizes_.size() || size_of(value) != whole.size()) {
    fail("wrong bytes", fmt::format("a read gave {} bytes that nobody wrote", whole.size()));
  }
  verify(value, 0, whole);
  return value;
}

}  // namespace crowfly::simulation
