// Streams an object into a bucket, reads two slices of it back at once, and deletes it.
//
//   crowfly-example BUCKET

#include <crowfly/client.h>

#include <array>
#include <cstdint>
#include <iostream>
#include <numeric>
#include <vector>

namespace {

constexpr uint32_t kNumbers = 1 << 20;
constexpr const char* kKey = "crowfly-example/numbers.bin";

void write_numbers(const crowfly::Client& s3, const std::string& bucket) {
  std::vector<uint32_t> numbers(kNumbers);
  std::iota(numbers.begin(), numbers.end(), 0);

  // If anything throws before commit(), no object appears.
  crowfly::Writer writer = s3.open_writer({.bucket = bucket, .key = kKey, .conditions = {.if_none_match = "*"}});
  writer.write(std::as_bytes(std::span(numbers)));
  const crowfly::PutResult result = writer.commit();
  std::cout << "wrote " << result.bytes << " bytes "
            << (result.route.path == crowfly::Path::direct ? "directly" : "through the gateway") << '\n';
}

void read_slices(const crowfly::Client& s3, const std::string& bucket) {
  const crowfly::Reader reader = s3.open({.bucket = bucket, .key = kKey});
  std::array<uint32_t, 256> first{};
  std::array<uint32_t, 256> last{};
  const std::array<crowfly::ReadRange, 2> ranges{{
      {.offset = 0, .buffer = std::as_writable_bytes(std::span(first))},
      {.offset = reader.info().size - sizeof last, .buffer = std::as_writable_bytes(std::span(last))},
  }};
  crowfly::Pending reads = reader.read_async(ranges);
  reads.wait();
  std::cout << "read the numbers from " << first.front() << " to " << last.back() << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: crowfly-example BUCKET\n";
    return 2;
  }
  try {
    const crowfly::Client s3(crowfly::Config::from_environment());
    write_numbers(s3, argv[1]);
    read_slices(s3, argv[1]);
    s3.delete_object({.bucket = argv[1], .key = kKey});
    for (const crowfly::Fallback& fallback : s3.stats().fallbacks) {
      std::cout << "fell back " << fallback.count << " times: " << fallback.detail << '\n';
    }
  } catch (const crowfly::Error& error) {
    std::cerr << "failed with " << error.code() << ": " << error.what() << '\n';
    return 1;
  }
  return 0;
}
