// Prints how fast one core computes each checksum over a buffer in its cache, and how long joining two CRCs takes.

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "layout/checksum.h"
#include "test/support/bytes.h"

namespace {

using namespace crowfly;
using layout::Algorithm;
using Clock = std::chrono::steady_clock;

constexpr size_t kBufferBytes = 256 << 10;
constexpr int kCallsPerRound = 64;
constexpr uint64_t kJoinedBytes = (uint64_t{1} << 32) - 1;  // Each bit that is set costs a multiplication.

// Of one call, in the median of 51 rounds.
double nanoseconds_of(const auto& call) {
  std::array<Clock::duration, 51> rounds{};
  for (Clock::duration& round : rounds) {
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < kCallsPerRound; ++i) call();
    round = Clock::now() - start;
  }
  std::ranges::sort(rounds);
  return std::chrono::duration<double, std::nano>(rounds[rounds.size() / 2]).count() / kCallsPerRound;
}

void measure(Algorithm algorithm, std::span<const std::byte> buffer) {
  layout::Hasher hasher(algorithm);
  fmt::print("{:<10} {:>6.2f} GB/s", name(algorithm), buffer.size() / nanoseconds_of([&] { hasher.update(buffer); }));
  if (is_crc(algorithm)) {
    const layout::Checksum crc = hasher.finish();
    fmt::print("   join of 4 GiB: {:.2f} us", nanoseconds_of([&] { join(crc, crc, kJoinedBytes); }) / 1'000);
  }
  fmt::print("\n");
}

}  // namespace

int main() try {
  const std::vector<std::byte> buffer = test::random_bytes(kBufferBytes, 1);
  for (const Algorithm algorithm : layout::kS3Algorithms) measure(algorithm, buffer);
  measure(Algorithm::md5, buffer);
} catch (const std::exception& error) {
  std::fprintf(stderr, "checksum-bench: %s\n", error.what());
  return 1;
}
