// What a Reader fetches beyond, or in place of, the very ranges that it was asked for.

#include <future>

#include "test/sdk/client/gateway_process.h"

namespace crowfly::test {
namespace {

struct Rig {
  explicit Rig(Config config) : client(gateway.connect(std::move(config))) {
    gateway.client(Path::direct).put_object({"bucket", "k"}, bytes);
    reader.emplace(client.s3.open({"bucket", "k"}));
  }

  bool has(const ReadRange& range) const {
    return same(range.buffer, std::span(bytes).subspan(range.offset, range.buffer.size()));
  }
  bool reads(uint64_t offset, size_t length) const {
    Bytes buffer(length);
    reader->read(offset, buffer);
    return has({offset, buffer});
  }
  uint64_t fetched() const { return client.s3.stats().tcp_bytes + gateway.payload_bytes(); }

  const Bytes bytes = random_bytes(12 * kMiB + 5, 1);
  const GatewayProcess gateway;
  const Tapped client;
  std::optional<Reader> reader;
};

constexpr uint64_t kSlackBytes = 256 << 10;  // Labels, tables, and the rest of a chunk.

TEST_CASE("memory can be registered once at a time") {
  Bytes bytes(100);
  const std::span all(bytes);
  std::optional<RegisteredMemory> middle(all.subspan(10, 10));
  CHECK_NOTHROW(RegisteredMemory(all.first(10)));
  CHECK_NOTHROW(RegisteredMemory(all.subspan(20)));
  for (const auto overlapping : {all, all.first(11), all.subspan(19), all.subspan(12, 1)}) {
    CHECK_THROWS_WITH(RegisteredMemory(overlapping), has_text("registered already"));
  }
  middle.reset();
  CHECK_NOTHROW(RegisteredMemory(all));
}

TEST_CASE("near ranges are read as one") {
  const Path path = GENERATE(Path::direct, Path::gateway);
  const Rig rig({.path = path});
  Bytes buffer(1000UL * 100);
  std::vector<ReadRange> ranges(1000);
  for (size_t i = 0; i < ranges.size(); ++i) ranges[i] = {i * 7 % 1000 * 1000, std::span(buffer).subspan(i * 100, 100)};
  const uint64_t requests = rig.client.s3.stats().requests;
  rig.reader->read_async(ranges).wait();
  CHECK(std::ranges::all_of(ranges, [&](const ReadRange& range) { return rig.has(range); }));
  CHECK(rig.fetched() < kMiB + kSlackBytes);
  CHECK(rig.client.s3.stats().requests - requests == (path == Path::gateway ? 1 : 0));
  CHECK(rig.client.s3.stats().direct_read_bytes == (path == Path::direct ? buffer.size() : 0));
}

TEST_CASE("small reads in a row fetch each byte once, and scattered ones nothing ahead") {
  const Rig rig({.path = GENERATE(Path::direct, Path::gateway)});
  SECTION("in a row") {
    bool is_right = true;
    for (uint64_t at = 0; at < rig.bytes.size(); at += 5000) {
      is_right &= rig.reads(at, std::min<size_t>(5000, rig.bytes.size() - at));
    }
    CHECK(is_right);
    CHECK(rig.fetched() < rig.bytes.size() + kSlackBytes);
    CHECK(rig.client.tap->count("k") < 30);
  }
  SECTION("scattered") {
    for (uint64_t at = 0; at < 10 * kMiB; at += kMiB) CHECK(rig.reads(at, 100));
    CHECK(rig.fetched() < uint64_t{10} * layout::kChunkBytes + kSlackBytes);
  }
}

TEST_CASE("prefetched bytes are fetched at once, and not again") {
  const Rig rig({.path = GENERATE(Path::direct, Path::gateway)});
  CHECK(rig.reader->prefetch(kMiB, 6 * kMiB) == 6 * kMiB);
  CHECK(rig.reader->prefetch(5 * kMiB, 3 * kMiB) == 3 * kMiB);
  wait_until([&] { return rig.fetched() >= 7 * kMiB; });
  CHECK(rig.reads(0, 9 * kMiB));
  CHECK(rig.fetched() < 9 * kMiB + kSlackBytes);
  CHECK(code_of([&] { rig.reader->prefetch(1, rig.bytes.size()); }) == "InvalidArgument");
}

TEST_CASE("a client's readers share the room for prefetch, and get it back") {
  Rig rig({.path = Path::direct, .prefetch_bytes = 8 * kMiB});
  const Reader other = rig.client.s3.open({"bucket", "k"});
  CHECK(rig.reader->prefetch(0, 12 * kMiB) == 8 * kMiB);
  CHECK(other.prefetch(0, 1) == 0);
  SECTION("by reading") { CHECK(rig.reads(0, 8 * kMiB)); }
  SECTION("by closing") { rig.reader.reset(); }
  SECTION("by asking for something else") {
    wait_until([&] { return rig.reader->prefetch(8 * kMiB, 4 * kMiB) == 4 * kMiB; });
    CHECK(rig.reads(0, 12 * kMiB));
  }
  CHECK(other.prefetch(0, 8 * kMiB) == 8 * kMiB);
}

TEST_CASE("a prefetch takes what room there is") {
  const Rig rig({.path = Path::direct, .prefetch_bytes = kMiB + 5});
  CHECK(rig.reader->prefetch(7, 8 * kMiB) == kMiB);
  CHECK(rig.reads(0, 2 * kMiB));
}

TEST_CASE("a prefetch that failed is made good by the read") {
  const Rig rig({.path = Path::gateway, .max_attempts = 1});
  rig.client.tap->lose_next_reply("k");
  rig.reader->prefetch(0, kMiB);
  CHECK(rig.reads(5, 1000));
  CHECK(rig.client.tap->count("k") == 3);
  rig.reader->prefetch(0, kMiB);
  wait_until([&] { return rig.client.tap->count("k") == 4; });
}

TEST_CASE("a stop ends the wait for a prefetch") {
  const Rig rig({.path = GENERATE(Path::direct, Path::gateway)});
  CHECK(rig.reads(0, 1));
  rig.gateway.process().freeze();
  rig.reader->prefetch(kMiB, kMiB);
  Bytes buffer(100);
  const ReadRange range{kMiB, buffer};
  std::stop_source stop;
  Pending read = rig.reader->read_async({&range, 1}, stop.get_token());
  stop.request_stop();
  CHECK(code_of([&] { read.wait(); }) == "Cancelled");
  rig.gateway.process().thaw();
  CHECK(rig.reads(kMiB, 100));
}

TEST_CASE("threads that mix prefetches, runs and batches of ranges get the right bytes") {
  const Rig rig({.path = GENERATE(Path::direct, Path::gateway), .prefetch_bytes = 5 * kMiB});
  const auto work = [&rig](uint64_t seed) {
    std::mt19937_64 random(seed);
    bool is_right = true;
    for (int round = 0; round < 40; ++round) {
      const uint64_t start = random() % (8 * kMiB);
      rig.reader->prefetch(start + random() % kMiB, random() % (2 * kMiB));
      for (uint64_t at = start; at < start + 50'000; at += 7000) is_right &= rig.reads(at, 7000);
      std::vector<Bytes> buffers(20);
      std::vector<ReadRange> ranges(buffers.size());
      for (size_t i = 0; i < ranges.size(); ++i) {
        buffers[i].resize(random() % 200'000);
        ranges[i] = {start + random() % (3 * kMiB), buffers[i]};
      }
      rig.reader->read_async(ranges).wait();
      for (const ReadRange& range : ranges) is_right &= rig.has(range);
    }
    return is_right;
  };
  auto other = std::async(std::launch::async, work, 1);
  CHECK(work(2));
  CHECK(other.get());
}

}  // namespace
}  // namespace crowfly::test
