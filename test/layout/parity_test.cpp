#include "layout/parity.h"

#include <algorithm>
#include <numeric>

#include "test/support/bytes.h"
#include "test/support/catch.h"

using namespace crowfly;
using layout::Coder;

namespace {

using Bytes = std::vector<std::byte>;

// The field and the factors, slowly, as docs/reference/formats.md gives them.
unsigned times(unsigned a, unsigned b) {
  unsigned product = 0;
  for (; b != 0; b >>= 1, a = (a << 1) ^ (a & 0x80 ? 0x11D : 0)) product ^= b & 1 ? a : 0;
  return product;
}

unsigned factor(unsigned parity_shard, unsigned data_shard) {
  unsigned quotient = 0;
  while (times(quotient, (255 - parity_shard) ^ data_shard) != 255 - parity_shard) ++quotient;
  return quotient;
}

std::vector<std::byte*> pointers(std::span<Bytes> shards) {
  std::vector<std::byte*> all;
  all.reserve(shards.size());
  for (Bytes& shard : shards) all.push_back(shard.data());
  return all;
}

std::vector<Bytes> coded(size_t data, size_t parity, size_t length) {
  std::vector<Bytes> shards(data + parity, Bytes(length));
  for (size_t shard = 0; shard < data; ++shard) {
    shards[shard] = test::random_bytes(length, length + shard);
    Coder::for_parity(data, parity).add(shard, shards[shard], pointers(std::span(shards).last(parity)));
  }
  return shards;
}

}  // namespace

TEST_CASE("parity is what the stored format says, at every length") {
  const size_t data = GENERATE(1, 2, 5, 32);
  const size_t parity = GENERATE(1, 2, 3, 4);
  for (const size_t length : {1, 15, 31, 32, 33, 63, 64, 65, 127, 129, 333}) {
    CAPTURE(data, parity, length);
    const std::vector<Bytes> shards = coded(data, parity, length);
    for (size_t row = 0; row < parity; ++row) {
      Bytes expected(length);
      for (size_t column = 0; column < data; ++column) {
        const unsigned by = factor(row, column);
        for (size_t at = 0; at < length; ++at) expected[at] ^= std::byte(times(by, unsigned(shards[column][at])));
      }
      REQUIRE((shards[data + row] == expected));
      if (data == 1) REQUIRE((expected == shards[0]));
    }
  }
}

TEST_CASE("any shards, as many as the data's, rebuild the data") {
  const auto [data, parity] = GENERATE(std::pair(2U, 1U), std::pair(4U, 2U), std::pair(8U, 4U), std::pair(32U, 2U));
  constexpr size_t kLength = 77;
  const std::vector<Bytes> shards = coded(data, parity, kLength);
  std::vector<bool> is_kept(shards.size());
  std::fill_n(is_kept.begin() + parity, data, true);
  do {
    std::vector<size_t> sources;
    std::vector<size_t> lost;
    std::vector<const std::byte*> inputs;
    for (size_t shard = 0; shard < shards.size(); ++shard) {
      if (is_kept[shard]) sources.push_back(shard);
      if (is_kept[shard]) inputs.push_back(shards[shard].data());
      if (!is_kept[shard] && shard < data) lost.push_back(shard);
    }
    if (lost.empty()) continue;
    std::vector<Bytes> rebuilt(lost.size(), Bytes(kLength, std::byte{0xEE}));
    Coder::for_rebuilding(data, sources, lost).make(inputs, kLength, pointers(rebuilt));
    for (size_t index = 0; index < lost.size(); ++index) REQUIRE((rebuilt[index] == shards[lost[index]]));
  } while (std::next_permutation(is_kept.begin(), is_kept.end()));
}
