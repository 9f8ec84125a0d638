#include "layout/placement.h"

#include <algorithm>
#include <map>
#include <random>

#include "layout/stored_form.h"
#include "protocol/data/messages.h"
#include "test/support/catch.h"

using namespace crowfly::layout;

namespace {

constexpr uint64_t kDeviceBlocks = 1'000'000;

// Devices are numbered from 1, JBOF by JBOF.
Pool pool_of(const std::vector<int>& drives) {
  std::vector<Pool::Member> members;
  for (size_t jbof = 0; jbof < drives.size(); ++jbof) {
    for (int drive = 0; drive < drives[jbof]; ++drive) {
      members.push_back({DeviceId(members.size() + 1), "jbof" + std::to_string(jbof), kDeviceBlocks});
    }
  }
  return Pool(members);
}

// The most shards that the loss of so many JBOFs can take.
size_t worst_loss(const Pool& pool, const Segment& segment, size_t jbofs) {
  std::vector<size_t> held(pool.jbofs());
  for (const Shard& shard : segment.shards) {
    ++held[pool.jbof_at(std::ranges::find(pool.ring(), shard.extent.device, &Pool::Member::id) - pool.ring().begin())];
  }
  std::sort(held.rbegin(), held.rend());
  size_t lost = 0;
  for (size_t jbof = 0; jbof < jbofs; ++jbof) lost += held[jbof];
  return lost;
}

}  // namespace

TEST_CASE("a setting and the hardware decide the scheme") {
  struct Case {
    std::vector<int> drives;
    std::string setting;
    Scheme scheme;
    bool writes_with_a_jbof_down;
  };
  const Case cases[] = {
      {{1}, "auto", {}, false},
      {{2}, "auto", {1, 1, 0}, false},
      {{3}, "auto", {2, 1, 0}, false},
      {{6}, "auto", {4, 2, 0}, false},
      {{24}, "auto", {8, 2, 0}, false},
      {{1, 1}, "auto", {1, 1, 1}, false},
      {{24, 24}, "auto", {2, 2, 1}, false},
      {{1, 1, 1}, "auto", {2, 1, 1}, true},
      {{2, 1, 1}, "auto", {2, 1, 1}, true},
      {{2, 2, 2}, "auto", {4, 2, 1}, true},
      {{1, 1, 1, 1}, "auto", {2, 2, 1}, true},
      {{24, 24, 24, 24}, "auto", {6, 2, 1}, true},
      {std::vector(6, 1), "auto", {4, 2, 1}, true},
      {std::vector(7, 24), "auto", {5, 2, 2}, true},
      {std::vector(16, 24), "auto", {8, 2, 2}, true},
      {{24, 24, 24, 24}, "survive:2", {2, 2, 2}, true},
      {{24, 24, 24, 24}, "survive:3", {1, 3, 3}, false},
      {{24, 24, 24, 24}, "survive:0", {8, 2, 0}, true},
      {{24, 24, 24, 24}, "ec:4+2", {4, 2, 1}, true},
      {{24, 24, 24, 24}, "ec:16+2", {16, 2, 0}, true},
      {std::vector(6, 1), "ec:4+2", {4, 2, 2}, true},
      {{2, 2, 2}, "copies:3", {1, 2, 2}, false},
      {{3}, "copies:3", {1, 2, 0}, false},
      {{3, 3}, "none", {}, true},
      {{3, 3}, "copies:1", {}, true},
  };
  for (const Case& one : cases) {
    CAPTURE(one.drives, one.setting);
    const Pool pool = pool_of(one.drives);
    const Scheme scheme = pool.scheme_for(Redundancy::parse(Redundancy::parse(one.setting).text()));
    CHECK(std::tuple(scheme.name(), scheme.jbofs) == std::tuple(one.scheme.name(), one.scheme.jbofs));
    CHECK(pool.takes_writes_with_a_jbof_down(scheme) == one.writes_with_a_jbof_down);
  }
}

TEST_CASE("a setting that is malformed, or needs more hardware, is refused") {
  for (const char* text : {"", "Auto", "copies:", "copies:0", "copies:6", "copies:2x", "copies:-1", "ec:4", "ec:4+0",
                           "ec:0+2", "ec:4+5", "ec:33+1", "ec:4+2+1", "survive:5", "ec:99999999999+1", "4+2"}) {
    CAPTURE(text);
    CHECK_THROWS_AS(Redundancy::parse(text), std::invalid_argument);
  }
  CHECK_THROWS_WITH(pool_of({2, 3}).scheme_for(Redundancy::parse("ec:4+2")), has_text("needs 6 devices"));
  CHECK_THROWS_WITH(pool_of({9, 9}).scheme_for(Redundancy::parse("survive:2")), has_text("needs 3 JBOFs"));
}

TEST_CASE("usable space leaves out parity, and what a larger JBOF cannot pair with") {
  constexpr uint64_t kDeviceBytes = kDeviceBlocks * kBlockBytes;
  CHECK(pool_of({2, 2, 2}).usable_bytes({}) == 6 * kDeviceBytes);
  CHECK(pool_of({2, 2, 2}).usable_bytes({4, 2, 1}) == 4 * kDeviceBytes);
  CHECK(pool_of({5, 1}).usable_bytes({1, 1, 1}) == kDeviceBytes);
  CHECK(pool_of({5, 1}).usable_bytes({1, 1, 0}) == 3 * kDeviceBytes);
}

TEST_CASE("a placed segment keeps its scheme's promise, and with what is left over is exactly the offers") {
  std::mt19937_64 random(7);
  int protected_segments = 0;
  for (int round = 0; round < 3'000; ++round) {
    std::vector<int> drives(1 + random() % 8);
    for (int& count : drives) count = 1 + random() % 4;
    const Pool pool = pool_of(drives);
    const Scheme scheme = pool.scheme_for(Redundancy::parse(round % 3 == 0 ? "none" : "auto"));
    const std::set<DeviceId> avoided{DeviceId(random() % 12), DeviceId(random() % 12)};
    const uint64_t bytes = 1 + random() % (600 << 20 >> random() % 18);
    const bool ample = round % 2 == 0;
    CAPTURE(round, drives, bytes);

    Placer placer(pool, scheme, avoided, bytes, random());
    std::vector<Extent> offers;
    while (const auto device = placer.next_device()) {
      REQUIRE(!avoided.contains(*device));
      offers.push_back(
          {*device, 1'000, ample || random() % 3 == 0 ? placer.blocks_each() : 1 + random() % placer.blocks_each()});
      placer.take_offer(offers.back());
    }
    Fit fit = placer.fit(0);
    std::vector<Extent> all = fit.unused;
    const size_t widest = pool.widest(scheme, avoided);
    if (ample) REQUIRE((fit.segment ? fit.segment->bytes : 0) == std::min<uint64_t>(bytes, widest * (63 << 20)));
    const auto holds_a_chunk = [](const Extent& offer) { return offer.blocks * kBlockBytes >= kChunkBytes; };
    if (widest > 0 && std::ranges::all_of(offers, holds_a_chunk)) REQUIRE(fit.segment);
    if (fit.segment) {
      Segment& segment = *fit.segment;
      REQUIRE((segment.bytes == bytes || segment.bytes % kChunkBytes == 0));
      for (const Extent& tail : shorten(segment, 1 + random() % segment.bytes)) all.push_back(tail);
      validate(std::span(&segment, 1), Stage::reserved);
      REQUIRE(segment.parity == scheme.parity);
      REQUIRE(segment.data_shards() <= scheme.data);
      REQUIRE(worst_loss(pool, segment, scheme.jbofs) <= scheme.parity);
      REQUIRE(pool.protects(segment, scheme));
      REQUIRE(!pool.protects(segment, {1, scheme.parity + 1, 0}));
      REQUIRE(
          protocol::decode<protocol::Grant>(protocol::encode(protocol::Grant{.segments = {segment}})).segments.at(0) ==
          segment);
      protected_segments += segment.is_coded();
      for (const Shard& shard : segment.shards) all.push_back(shard.extent);
    }
    std::ranges::sort(all, {}, &Extent::first_block);
    for (const Extent& offer : offers) {
      uint64_t next = offer.first_block;
      for (const Extent& extent : all) {
        if (extent.device == offer.device) REQUIRE(std::exchange(next, extent.end_block()) == extent.first_block);
      }
      REQUIRE(next == offer.end_block());
    }
  }
  CHECK(protected_segments > 100);
}

TEST_CASE("shards that share a device or crowd a JBOF do not protect a segment") {
  const Pool pool = pool_of({3, 3});
  const auto on = [](std::initializer_list<uint32_t> devices) {
    Segment segment{.parity = 1};
    for (const uint32_t device : devices) segment.shards.push_back({{DeviceId{device}}});
    return segment;
  };
  CHECK(pool.protects(on({1, 4}), {1, 1, 1}));
  CHECK(pool.protects(on({1, 2}), {1, 1, 0}));
  CHECK(!pool.protects(on({1, 2}), {1, 1, 1}));
  CHECK(!pool.protects(on({1, 1}), {1, 1, 0}));
  CHECK(!pool.protects(on({1, 7}), {1, 1, 0}));
}

TEST_CASE("a placement with parity is stored as the format says") {
  const std::vector<Segment> segments{
      {.bytes = 5, .shards = {{{DeviceId{1}, 256, 1}, {7}}, {{DeviceId{2}, 257, 1}, {7}}}, .parity = 1}};
  using namespace std::string_literals;
  const auto stored = "\1\0\1\5\x80\2\x10\1\1\2\1\x80\2\1\0\4\7\0\0\0\2\x81\2\1\0\4\7\0\0\0"s;
  CHECK(encode_placement(segments) == stored);
  CHECK(decode_placement(stored) == segments);
  std::vector<Segment> unlike = segments;
  unlike[0].shards[1].checksums = {8};
  CHECK_THROWS_AS(validate(unlike, Stage::written), GeometryError);
}
