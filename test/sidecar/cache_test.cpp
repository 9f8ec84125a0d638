#include <fstream>
#include <map>

#include "sidecar/cache/disk_cache.h"
#include "sidecar/cache/memory_cache.h"
#include "sidecar/peers/rendezvous.h"
#include "test/support/bytes.h"
#include "test/support/catch.h"
#include "test/support/scratch_folder.h"

namespace crowfly::sidecar {
namespace {

using Bytes = std::vector<std::byte>;
using test::kMiB;

ChunkKey key_of(uint64_t number, uint32_t blocks = 16) {
  return {.device_offset = number * kEntryBytes, .bytes = blocks * 4096};
}

// Its first bytes tell it from every other.
Bytes contents_of(const ChunkKey& key) {
  static const Bytes kNoise = test::random_bytes(kEntryBytes, 1);
  Bytes bytes(kNoise.begin(), kNoise.begin() + key.bytes);
  for (size_t page = 0; page < key.bytes; page += 4096) std::memcpy(&bytes[page], &key, sizeof key);
  return bytes;
}

// Each is true on a hit, and fills the cache on a miss.
bool read_through(MemoryCache& cache, const ChunkKey& key) {
  Bytes bytes(key.bytes);
  const MemoryCache::EntryPtr entry = cache.find(key);
  entry ? cache.copy(*entry, bytes) : cache.insert(key, contents_of(key));
  REQUIRE((!entry || bytes == contents_of(key)));
  return entry != nullptr;
}

bool read_through(DiskCache& cache, const ChunkKey& key) {
  Bytes bytes(key.bytes);
  const bool is_hit = cache.read(key, bytes);
  REQUIRE((is_hit ? bytes == contents_of(key) : cache.write(key, contents_of(key))));
  return is_hit;
}

size_t hits_in(auto& cache, uint64_t first, uint64_t count) {
  size_t hits = 0;
  for (uint64_t number = first; number < first + count; ++number) hits += read_through(cache, key_of(number)) ? 1 : 0;
  return hits;
}

TEST_CASE("a full memory cache shrinks to half at the least, and what is held keeps its bytes") {
  MemoryCache cache(8 * kMiB);
  hits_in(cache, 0, 120);
  MemoryCache::EntryPtr held = cache.find(key_of(119));
  REQUIRE(cache.shrink(3 * kMiB));
  CHECK(!cache.shrink(kMiB));
  CHECK(!cache.find(key_of(119)));
  CHECK(hits_in(cache, 0, 70) == 70);
  hits_in(cache, 1000, 200);
  Bytes bytes(kEntryBytes);
  cache.copy(*held, bytes);
  CHECK(bytes == contents_of(key_of(119)));
  held.reset();
  hits_in(cache, 2000, 200);
  CHECK(cache.used_bytes() == 5 * kMiB - 8 * kMiB / 32);
}

TEST_CASE("the memory cache gives each key its own bytes, and stays within its size") {
  const uint64_t seed = GENERATE(1, 2, 3);
  CAPTURE(seed);
  std::mt19937_64 random(seed);
  MemoryCache cache(kMiB);
  std::map<size_t, std::pair<ChunkKey, MemoryCache::EntryPtr>> held;
  size_t hits = 0;
  for (int step = 0; step < 3'000; ++step) {
    const uint64_t number = random() % 60;
    const ChunkKey key = key_of(number, 1 + number % 16);
    hits += read_through(cache, key) ? 1 : 0;
    if (random() % 10 == 0) held[random() % 4] = {key, cache.find(key)};
    if (random() % 10 == 0) {
      cache.erase(key);
      REQUIRE(!cache.find(key));
    }
    REQUIRE(cache.used_bytes() <= kMiB);
  }
  CHECK(hits > 500);
  for (const auto& [slot, one] : held) {
    Bytes bytes(one.first.bytes);
    cache.copy(*one.second, bytes);
    CHECK((bytes == contents_of(one.first)));
  }
}

TEST_CASE("a scan displaces nothing that was read twice from memory") {
  MemoryCache cache(8 * kMiB);
  CHECK(hits_in(cache, 0, 96) == 0);
  CHECK(hits_in(cache, 0, 96) == 96);
  CHECK(hits_in(cache, 1'000, 1'000) == 0);
  CHECK(hits_in(cache, 0, 96) == 96);
}

TEST_CASE("a new set of chunks in use takes the place of the old") {
  MemoryCache cache(8 * kMiB);
  for (int pass = 0; pass < 3; ++pass) hits_in(cache, 0, 110);
  for (int pass = 0; pass < 8; ++pass) hits_in(cache, 1'000, 60);
  CHECK(hits_in(cache, 1'000, 60) == 60);
}

TEST_CASE("a scan displaces nothing that was read back from the disk") {
  const test::ScratchFolder folder;
  DiskCache cache(folder.path(), 8 * DiskCache::kSetBytes);
  CHECK(hits_in(cache, 0, 96) == 0);
  CHECK(hits_in(cache, 0, 96) == 96);
  CHECK(hits_in(cache, 1'000, 800) == 0);
  CHECK(hits_in(cache, 0, 96) == 96);
  CHECK(std::filesystem::file_size(folder.path() / "crowfly-chunks-1") == 8 * DiskCache::kSetBytes);
}

TEST_CASE("the disk cache is warm after a restart, and whatever is damaged in it is a miss") {
  const test::ScratchFolder folder;
  const auto file = folder.path() / "crowfly-chunks-1";
  std::optional<DiskCache> cache(std::in_place, folder.path(), 4 * DiskCache::kSetBytes);
  CHECK_THROWS(DiskCache(folder.path(), std::nullopt));
  hits_in(*cache, 0, 64);
  cache.emplace(folder.path(), std::nullopt);
  CHECK(hits_in(*cache, 0, 64) == 64);
  cache.reset();

  const uint64_t seed = GENERATE(1, 2, 3);
  CAPTURE(seed);
  std::mt19937_64 random(seed);
  {
    std::fstream stream(file, std::ios::in | std::ios::out | std::ios::binary);
    for (int spot = 0; spot < 40; ++spot) {
      const uint64_t within = spot % 2 == 0 ? 2'048 : DiskCache::kSetBytes / 2;
      stream.seekp(static_cast<std::streamoff>(random() % 4 * DiskCache::kSetBytes + random() % within));
      stream << "damage";
    }
  }
  std::filesystem::resize_file(file, 3 * DiskCache::kSetBytes + 100'000);
  cache.emplace(folder.path(), 4 * DiskCache::kSetBytes);
  CHECK(hits_in(*cache, 0, 64) < 50);
  CHECK(hits_in(*cache, 0, 64) == 64);
  cache.emplace(folder.path(), 7 * DiskCache::kSetBytes);
  CHECK(hits_in(*cache, 0, 64) < 64);
}

TEST_CASE("runs are spread evenly over peers, and a peer that leaves moves only its own") {
  std::vector<uint64_t> peers;
  for (int node = 1; node <= 8; ++node) peers.push_back(peer_hash("10.0.0." + std::to_string(node) + ":9101"));
  const auto home = [&peers](size_t count, uint64_t run) {
    return std::ranges::max(std::span(peers).first(count), {}, [run](uint64_t peer) { return score(peer, run); });
  };
  std::map<uint64_t, int> shares;
  for (uint64_t unit = 0; unit < 4'000; ++unit) {
    const uint64_t run = run_hash({.offset = unit * kMiB, .bytes = kMiB});
    REQUIRE(run == run_hash({.offset = unit * kMiB + 5 * kEntryBytes, .bytes = 4096}));
    ++shares[home(8, run)];
    REQUIRE((home(7, run) == home(8, run) || home(8, run) == peers.back()));
  }
  for (const uint64_t peer : peers) CHECK(std::abs(shares[peer] - 500) < 80);
}

}  // namespace
}  // namespace crowfly::sidecar
