// growth-fill BUCKET PREFIX COUNT stores objects of 4 KiB, numbered from 0, in batches.

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <future>

#include "crowfly/client.h"

int main(int argument_count, char** arguments) try {
  if (argument_count != 4) throw std::runtime_error("it takes a bucket, a prefix and a count");
  constexpr uint64_t kBatch = 1'000;
  const crowfly::Client client(crowfly::Config::from_environment());
  const uint64_t count = std::stoull(arguments[3]);
  const std::vector<std::byte> bytes(4096, std::byte{1});
  std::atomic<uint64_t> next = 0;
  const auto fill = [&] {
    for (uint64_t first; (first = next.fetch_add(kBatch)) < count;) {
      crowfly::PutObjectsRequest request{.bucket = arguments[1]};
      for (uint64_t number = first; number < std::min(count, first + kBatch); ++number) {
        request.objects.push_back({fmt::format("{}{:09}", arguments[2], number), bytes});
      }
      client.put_objects(request);
    }
  };
  std::vector<std::future<void>> threads(4);
  for (auto& thread : threads) thread = std::async(std::launch::async, fill);
  for (auto& thread : threads) thread.get();
} catch (const std::exception& error) {
  fmt::print(stderr, "growth-fill: {}\n", error.what());
  return 1;
}
