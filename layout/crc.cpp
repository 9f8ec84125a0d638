#include "layout/crc.h"

#include <isa-l/crc.h>

#include <algorithm>
#include <array>
#include <boost/crc.hpp>
#include <limits>

#ifdef __x86_64__
#include <wmmintrin.h>
#endif

namespace crowfly::layout {
namespace {

// Polynomials over GF(2) modulo a CRC's generator, bit-reflected as the CRCs are: the top bit is x^0.
template <class Word, Word kGenerator>
struct Field {
  static constexpr Word kOne = Word{1} << (std::numeric_limits<Word>::digits - 1);

  static constexpr Word times(Word left, Word right) {
    Word product = 0;
    for (; left != 0; left <<= 1) {
      if (left & kOne) product ^= right;
      right = (right >> 1) ^ ((right & 1) ? kGenerator : 0);
    }
    return product;
  }

  // value * x^exponent
  static constexpr Word shift(Word value, uint64_t exponent) {
    for (size_t bit = 0; exponent != 0; ++bit, exponent >>= 1) {
      if (exponent & 1) value = times(value, kSquares[bit]);
    }
    return value;
  }

  // x^1, x^2, x^4, ...
  static constexpr std::array<Word, 64> kSquares = [] {
    std::array<Word, 64> squares{kOne >> 1};
    for (size_t i = 1; i < squares.size(); ++i) squares[i] = times(squares[i - 1], squares[i - 1]);
    return squares;
  }();
};

using Crc32Field = Field<uint32_t, 0xEDB88320>;
using Crc32cField = Field<uint32_t, 0x82F63B78>;
using Crc64Field = Field<uint64_t, 0x9A6C9329AC4BC9B5>;

uint64_t crc64_by_table(std::span<const std::byte> bytes, uint64_t before) {
  constexpr uint64_t kOnes = ~uint64_t{0};
  boost::crc_optimal<64, 0xAD93D23594C93659, kOnes, kOnes, true, true> crc(
      boost::detail::reflect_unsigned(~before, 64));
  crc.process_bytes(bytes.data(), bytes.size());
  return crc.checksum();
}

#ifdef __x86_64__
// ISA-L 2.30 lacks this polynomial. Carry-less multiplication folds the input down to 16 bytes that leave the same
// remainder, and the table finishes those.
constexpr size_t kLaneBytes = 16;
constexpr size_t kLanes = 4;

template <uint64_t kBytes>
[[gnu::target("pclmul")]] __m128i fold(__m128i lane, __m128i onto) {
  // A reflected product comes out one bit short, hence 63 and -1 rather than 64 and 0.
  constexpr auto kEarly = static_cast<int64_t>(Crc64Field::shift(Crc64Field::kOne, kBytes * 8 + 63));
  constexpr auto kLate = static_cast<int64_t>(Crc64Field::shift(Crc64Field::kOne, kBytes * 8 - 1));
  const __m128i factors = _mm_set_epi64x(kLate, kEarly);
  return _mm_clmulepi64_si128(lane, factors, 0x00) ^ _mm_clmulepi64_si128(lane, factors, 0x11) ^ onto;
}

[[gnu::target("pclmul")]] uint64_t crc64_by_folding(std::span<const std::byte> bytes, uint64_t before) {
  constexpr size_t kStride = kLanes * kLaneBytes;
  const auto* next = reinterpret_cast<const __m128i*>(bytes.data());
  __m128i a = _mm_loadu_si128(next) ^ _mm_set_epi64x(0, static_cast<int64_t>(~before));
  __m128i b = _mm_loadu_si128(next + 1);
  __m128i c = _mm_loadu_si128(next + 2);
  __m128i d = _mm_loadu_si128(next + 3);
  for (size_t left = bytes.size() / kStride; left > 1; --left) {
    next += kLanes;
    a = fold<kStride>(a, _mm_loadu_si128(next));
    b = fold<kStride>(b, _mm_loadu_si128(next + 1));
    c = fold<kStride>(c, _mm_loadu_si128(next + 2));
    d = fold<kStride>(d, _mm_loadu_si128(next + 3));
  }
  const __m128i folded = fold<kLaneBytes>(fold<kLaneBytes>(fold<kLaneBytes>(a, b), c), d);
  const uint64_t crc = crc64_by_table({reinterpret_cast<const std::byte*>(&folded), kLaneBytes}, ~uint64_t{0});
  return crc64_by_table(bytes.last(bytes.size() % kStride), crc);
}
#endif

}  // namespace

uint32_t crc32(std::span<const std::byte> bytes, uint32_t before) {
  return crc32_gzip_refl(before, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

uint32_t crc32c(std::span<const std::byte> bytes, uint32_t before) {
  uint32_t state = ~before;
  while (!bytes.empty()) {
    const size_t step = std::min<size_t>(bytes.size(), 1 << 30);  // ISA-L takes an int.
    auto* data = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
    state = crc32_iscsi(data, static_cast<int>(step), state);
    bytes = bytes.subspan(step);
  }
  return ~state;
}

uint64_t crc64nvme(std::span<const std::byte> bytes, uint64_t before) {
#ifdef __x86_64__
  if (bytes.size() >= kLanes * kLaneBytes && __builtin_cpu_supports("pclmul")) return crc64_by_folding(bytes, before);
#endif
  return crc64_by_table(bytes, before);
}

uint32_t join_crc32(uint32_t first, uint32_t second, uint64_t second_bytes) {
  return Crc32Field::shift(first, second_bytes * 8) ^ second;
}

uint32_t join_crc32c(uint32_t first, uint32_t second, uint64_t second_bytes) {
  return Crc32cField::shift(first, second_bytes * 8) ^ second;
}

uint64_t join_crc64nvme(uint64_t first, uint64_t second, uint64_t second_bytes) {
  return Crc64Field::shift(first, second_bytes * 8) ^ second;
}

}  // namespace crowfly::layout
