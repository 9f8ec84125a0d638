#include <numeric>

#include "layout/crc.h"
#include "test/sdk/engine/rig.h"

using namespace crowfly;
using namespace crowfly::test;
using layout::kBlockBytes;

namespace {

struct ProtectedRig : Rig {
  std::atomic<int> damage_reports = 0;

  explicit ProtectedRig(const layout::Scheme& given = {4, 2}) : Rig(given.data + given.parity, 8 * kMiB) {
    scheme = given;
  }
  ~ProtectedRig() {
    writer.reset();
    engine.reset();
  }

  // With no table in its cache.
  void restart_reader() {
    engine::Options options = devices.engine_options();
    options.on_damage = [this](const layout::BlobVersion&) { ++damage_reports; };
    restart(options);
  }

  const layout::Segment& segment() const { return layout->pieces[0].segments[0]; }

  void set_reachable(size_t shard, bool is_reachable) {
    devices.with(number(segment().shards[shard].extent.device),
                 [=](MemoryDevice& one) { one.reachable = is_reachable; });
  }

  void flip(size_t shard, uint64_t offset) {
    const layout::Extent& extent = segment().shards[shard].extent;
    devices.with(number(extent.device),
                 [&](MemoryDevice& one) { one.bytes[extent.offset_bytes() + offset] ^= std::byte{4}; });
  }

  Result verify(std::optional<size_t> only = {}) {
    engine::Verification wanted;
    for (size_t shard = 0; shard < segment().shards.size(); ++shard) {
      if (only.value_or(shard) == shard) wanted.devices.insert(segment().shards[shard].extent.device);
    }
    return wait_for([&](const engine::Done& done) { engine->verify(layout, wanted, done); });
  }

  // Under checksums that fit, as a writer with a bug would leave it.
  void falsify(size_t index, uint64_t offset) {
    flip(index, offset);
    layout::Shard& shard = layout->pieces[0].segments[0].shards[index];
    const Bytes device = devices.with(number(shard.extent.device), [](MemoryDevice& one) { return one.bytes; });
    const auto bytes = std::span(device).subspan(shard.extent.offset_bytes(), segment().shard_bytes(index));
    shard.table_digest.clear();
    shard.checksums.clear();
    for (size_t at = 0; at < bytes.size(); at += layout::kChunkBytes) {
      shard.checksums.push_back(
          layout::crc32c(bytes.subspan(at, std::min<size_t>(layout::kChunkBytes, bytes.size() - at))));
    }
  }
};

}  // namespace

TEST_CASE("any range reads back after a power cut, with as many devices gone as there is parity") {
  const uint64_t seed = GENERATE(range(0, 48));
  const bool is_encrypted = GENERATE(false, true);
  CAPTURE(seed, is_encrypted);
  std::mt19937_64 random(seed);
  ProtectedRig rig({std::array{1U, 2U, 3U, 5U}[seed % 4], 1 + static_cast<uint32_t>(random() % 3)});
  if (is_encrypted) rig.key.assign(layout::kKeyBytes, 'k');
  const uint64_t most = std::min<uint64_t>(9, rig.scheme.data * 2) * kMiB;
  const Bytes bytes = random_bytes(1 + random() % (seed % 5 == 0 ? 200'000 : most), seed);
  rig.reserve(bytes.size(), (8 + random() % (32 * rig.scheme.data)) * layout::kChunkBytes);

  // In pieces, and in no order.
  std::vector<std::pair<uint64_t, uint64_t>> pieces;
  for (uint64_t at = 0; at < bytes.size(); at += pieces.back().second) {
    pieces.emplace_back(at, std::min((1 + random() % 40) * layout::kChunkBytes, bytes.size() - at));
  }
  std::ranges::shuffle(pieces, random);
  for (const auto& piece : pieces) {
    const auto some = std::span(bytes).subspan(piece.first, piece.second);
    REQUIRE(!wait_for([&](const engine::Done& done) { rig.writer->write(piece.first, some, done); }));
  }
  REQUIRE(!rig.finish(bytes.size()));
  CHECK(rig.writer->crc32c() == layout::crc32c(bytes));
  rig.devices.lose_power();

  std::vector<uint32_t> order(rig.devices.list.devices.size());
  std::iota(order.begin(), order.end(), 1);
  std::ranges::shuffle(order, random);
  for (const uint32_t lost : std::span(order).first(rig.scheme.parity)) {
    rig.devices.with(lost, [](MemoryDevice& one) { one.reachable = false; });
  }
  rig.restart_reader();
  REQUIRE(!rig.read(bytes));
  for (int round = 0; round < 6; ++round) {
    const uint64_t offset = random() % bytes.size();
    REQUIRE(!rig.read(bytes, offset, (random() % (bytes.size() - offset + 1)) >> (round % 3 * 4)));
  }
  CHECK(rig.damage_reports == 0);
}

TEST_CASE_METHOD(ProtectedRig, "whole stripes are rebuilt without reading any shard twice") {
  const Bytes bytes = store(8 * kMiB);
  set_reachable(0, false);
  set_reachable(2, false);
  restart_reader();
  REQUIRE(!read(bytes));
  CHECK(engine->traffic().recovered_bytes == 4 * kMiB);
  CHECK(engine->traffic().tcp_bytes < bytes.size() + 32 * kBlockBytes);
}

TEST_CASE_METHOD(ProtectedRig, "one loss too many is an error, until a device is back") {
  const Bytes bytes = store(5 * kMiB);
  for (const size_t shard : {0, 3, 5}) set_reachable(shard, false);
  CHECK(read(bytes) == Fault::unreachable);
  CHECK(!read(bytes, kMiB, 2 * kMiB));
  set_reachable(5, true);
  CHECK(!read(bytes));
}

TEST_CASE_METHOD(ProtectedRig, "damage in every shard is survived while no chunk has more than there is parity") {
  const Bytes bytes = store(8 * kMiB);
  for (size_t shard = 0; shard < 6; ++shard) flip(shard, shard / 2 * (256 << 10));
  restart_reader();
  CHECK(!read(bytes));
  CHECK(damage_reports > 0);
  flip(5, 0);
  CHECK(read(bytes) == Fault::corrupt);
}

TEST_CASE_METHOD(ProtectedRig, "a damaged table has spares, and a check of tables finds each") {
  const Bytes bytes = store(8 * kMiB);
  flip(1, segment().table_offset(1));
  flip(4, segment().spare_table_offset(1));
  restart_reader();
  CHECK(!read(bytes));
  for (size_t shard = 0; shard < 6; ++shard) {
    CHECK(verify(shard) == (shard == 1 || shard == 4 ? Result(Fault::corrupt) : std::nullopt));
  }
  flip(5, segment().spare_table_offset(1));
  restart_reader();
  CHECK(read(bytes) == Fault::corrupt);
}

TEST_CASE("parity that matches its checksums but not the data gives an error, and never other bytes") {
  ProtectedRig rig({2, 1});
  const size_t size = GENERATE(2 * kMiB, 4 * kMiB);  // With checksums in the layout, and with tables.
  const Bytes other = rig.store(size + 1);
  const layout::Shard others_parity = rig.segment().shards[2];
  const Bytes others_device =
      rig.devices.with(number(others_parity.extent.device), [](MemoryDevice& one) { return one.bytes; });
  const Bytes bytes = rig.store(size);

  // The first chunk of the other's parity, under a checksum that fits it.
  layout::Shard& parity = rig.layout->pieces[0].segments[0].shards[2];
  const auto wrong = std::span(others_device).subspan(others_parity.extent.offset_bytes(), layout::kChunkBytes);
  rig.devices.with(number(parity.extent.device),
                   [&](MemoryDevice& one) { std::ranges::copy(wrong, &one.bytes[parity.extent.offset_bytes()]); });
  parity.table_digest.clear();
  parity.checksums.assign(rig.segment().shard_chunks(2), layout::crc32c(wrong));
  rig.set_reachable(0, false);
  rig.restart_reader();
  CHECK(rig.read(bytes, 0, 100) == Fault::corrupt);
  CHECK(rig.damage_reports == 0);
}

TEST_CASE("verifying passes what was written, and finds any one wrong byte of parity or of a copy") {
  const uint64_t seed = GENERATE(range(0, 16));
  CAPTURE(seed);
  std::mt19937_64 random(seed);
  ProtectedRig rig({std::array{1U, 2U, 3U, 5U}[seed % 4], 1 + static_cast<uint32_t>(random() % 3)});
  if (seed >= 8) rig.key.assign(layout::kKeyBytes, 'k');
  rig.store(1 + random() % (std::min(7U, rig.scheme.data * 2) * kMiB));
  REQUIRE(!rig.verify());

  const size_t wrong = rig.segment().data_shards() + random() % rig.scheme.parity;
  rig.falsify(wrong, seed % 3 == 0 ? rig.segment().shard_bytes(0) - 1 : random() % rig.segment().shard_bytes(0));
  CHECK(!rig.verify(wrong));
  CHECK(rig.verify() == Fault::inconsistent);
  rig.flip(0, rig.segment().shard_bytes(0) - 1);
  CHECK(rig.verify() == Fault::corrupt);
}

TEST_CASE_METHOD(ProtectedRig, "verifying reads the other shards while a device is away, and does not pass") {
  store(8 * kMiB);
  set_reachable(0, false);
  restart_reader();
  CHECK(verify() == Fault::unreachable);
  flip(5, 2 * kMiB - 1);
  CHECK(verify() == Fault::corrupt);
}

TEST_CASE("a long read uses every copy") {
  ProtectedRig rig({1, 2});
  rig.reserve(3 * kMiB, 3 * kMiB);
  const Bytes bytes = random_bytes(3 * kMiB, 1);
  REQUIRE(!rig.write(bytes));
  for (size_t copy = 0; copy < 3; ++copy) rig.flip(copy, copy * kMiB);
  rig.restart_reader();
  CHECK(!rig.read(bytes));
  CHECK(rig.engine->traffic().recovered_bytes == bytes.size());
}

TEST_CASE_METHOD(ProtectedRig, "a stop ends a read that is waiting to rebuild") {
  const Bytes bytes = store(4 * kMiB);
  set_reachable(0, false);
  set_reachable(5, false);
  const uint32_t parity = number(segment().shards[4].extent.device);
  restart_reader();
  REQUIRE(!read(bytes));
  REQUIRE(!read(bytes));  // So that both threads are connected.
  silence(parity, true);
  Bytes buffer(kMiB);
  CHECK(wait_for([&](const engine::Done& done) {
          engine->read(layout, 0, buffer, done, stop.get_token());
          stop_once_waiting_on(parity);
        }) == Fault::cancelled);
  silence(parity, false);
}
