#include "layout/crc.h"
#include "layout/stored_form.h"
#include "test/sdk/engine/rig.h"

namespace crowfly::test {
namespace {

using layout::kChunkBytes;

struct EncryptedRig : Rig {
  explicit EncryptedRig(const layout::Scheme& given) : Rig(4) {
    scheme = given;
    key.assign(layout::kKeyBytes, 'k');
  }

  const layout::Segment& segment() const { return layout->pieces[0].segments[0]; }

  // CRC32C is linear, so adding its own polynomial changes the bytes and not their checksum.
  void forge(size_t shard) {
    const layout::Extent& extent = segment().shards[shard].extent;
    devices.with(number(extent.device), [&](MemoryDevice& one) {
      const auto chunk = std::span(one.bytes).subspan(extent.offset_bytes(), kChunkBytes);
      const uint32_t before = layout::crc32c(chunk);
      size_t at = 100;
      for (const uint8_t byte : {0xF1, 0x76, 0xEC, 0x05, 0x01}) chunk[at++] ^= std::byte{byte};
      REQUIRE(layout::crc32c(chunk) == before);
    });
  }
};

const std::array kSchemes{layout::Scheme{}, layout::Scheme{1, 1}, layout::Scheme{3, 1}};

}  // namespace

TEST_CASE("ciphertext that was altered but keeps its checksum is never given out") {
  EncryptedRig rig(kSchemes.at(GENERATE(0, 1, 2)));
  const Bytes bytes = rig.store(GENERATE(100'000, 5'000'000));
  for (size_t shard = 0; shard < rig.segment().shards.size(); ++shard) {
    if (rig.segment().has_tags(shard) && rig.segment().shard_bytes(shard) >= kChunkBytes) rig.forge(shard);
  }
  CHECK(rig.read(bytes) == Fault::corrupt);
  CHECK(rig.read(bytes, 7, 9) == Fault::corrupt);
  CHECK(!rig.read(bytes, kChunkBytes, 1'000));
}

TEST_CASE("a forged copy gives way to a true one") {
  EncryptedRig rig({1, 1});
  const Bytes bytes = rig.store(3'000'000);
  rig.forge(0);
  CHECK(!rig.read(bytes));
}

TEST_CASE("a layout with the wrong key, or none, gives an error and never ciphertext") {
  EncryptedRig rig(kSchemes.at(GENERATE(0, 1, 2)));
  const Bytes bytes = rig.store(2'500'000);
  rig.layout->pieces[0].key = GENERATE(std::string(), std::string(layout::kKeyBytes, 'x'));
  CHECK(rig.read(bytes) == Fault::corrupt);
}

TEST_CASE("a blob is written again in another shape without its key, even from parity") {
  EncryptedRig from({3, 1});
  const Bytes bytes = random_bytes(GENERATE(70'000, 7'000'001), 1);
  from.reserve(bytes.size());
  REQUIRE(!from.write(bytes));
  CHECK(from.writer->crc32c() == layout::crc32c(bytes));
  CHECK(layout::decode_placement(layout::encode_placement(from.writer->segments())) == from.writer->segments());
  from.layout->pieces[0].key.clear();
  from.devices.with(number(from.segment().shards[0].extent.device), [](MemoryDevice& one) { one.reachable = false; });
  from.restart(from.devices.engine_options());

  Bytes stored(bytes.size());
  std::vector<layout::Tag> tags(layout::divide_up(bytes.size(), kChunkBytes));
  const engine::Read read{from.layout.get(), 0, stored, tags};
  REQUIRE(!wait_for([&](const engine::Done& done) { from.engine->read({&read, 1}, from.layout, done); }));
  CHECK(platform::chars_of(stored).find(platform::chars_of(bytes).substr(0, 16)) == std::string_view::npos);

  EncryptedRig to(kSchemes.at(GENERATE(0, 1, 2)));
  to.reserve(bytes.size());
  // A writer that has no key, on the same segments.
  std::vector<layout::Segment> segments = to.writer->segments();
  to.writer.emplace();
  for (const layout::Segment& segment : segments) {
    std::vector<std::shared_ptr<engine::Channel>> channels(segment.shards.size());
    std::ranges::transform(segment.shards, channels.begin(),
                           [&](const auto& shard) { return to.channel(shard.extent.device); });
    to.writer->add_segment(segment, channels);
  }
  REQUIRE(!wait_for([&](const engine::Done& done) { to.writer->write(0, stored, done, tags); }));
  REQUIRE(!to.finish(stored.size()));
  CHECK(!to.read(bytes));
}

}  // namespace crowfly::test
