// Reads from another source than the fabric.

#include "sdk/engine/chunk_source.h"
#include "sdk/engine/read_job.h"
#include "sdk/engine/table_cache.h"
#include "test/sdk/engine/rig.h"

namespace crowfly::test {
namespace {

// A copy of each shard of one segment.
struct MemorySource final : engine::ChunkSource {
  void fetch(const engine::ChunkRequest& request, engine::Done done) override {
    std::ranges::copy(std::span(shards[request.shard]).subspan(request.offset, request.into.size()),
                      request.into.begin());
    done(nullptr);
  }
  void note_failure(const layout::BlobVersion&, const std::exception_ptr&) override { ++failures; }

  std::vector<Bytes> shards;
  std::atomic<int> failures = 0;
};

// An object of one segment, with tables and a ragged end.
struct StoredRig : Rig {
  Bytes bytes;
  std::atomic<int> damage_reports = 0;

  StoredRig(const layout::Scheme& given, bool is_encrypted) : Rig(4, 8 * kMiB) {
    scheme = given;
    if (is_encrypted) key.assign(layout::kKeyBytes, 'k');
    bytes = store(4 * kMiB + 70'001);
    engine::Options options = devices.engine_options();
    options.on_damage = [this](const layout::BlobVersion&) { ++damage_reports; };
    restart(options);
  }
  ~StoredRig() { engine.reset(); }

  const std::vector<layout::Shard>& shards() const { return layout->pieces[0].segments[0].shards; }

  void copy_to(MemorySource& source) {
    REQUIRE(layout->pieces[0].segments.size() == 1);
    for (const layout::Shard& shard : shards()) {
      devices.with(number(shard.extent.device), [&](MemoryDevice& one) {
        const auto extent =
            std::span(one.bytes).subspan(shard.extent.offset_bytes(), shard.extent.blocks * layout::kBlockBytes);
        source.shards.emplace_back(extent.begin(), extent.end());
      });
    }
  }

  Result read_into(std::span<std::byte> destination, uint64_t offset, engine::ChunkSource* source) {
    const engine::Read one{layout.get(), offset, destination, {}, source};
    return wait_for([&](const engine::Done& done) { engine->read({&one, 1}, layout, done); });
  }

  bool has(const Bytes& some, uint64_t offset = 0) const {
    return platform::chars_of(some) == platform::chars_of(bytes).substr(offset, some.size());
  }
};

const std::array kAllSchemes{layout::Scheme{}, layout::Scheme{1, 1}, layout::Scheme{3, 1}};

}  // namespace

TEST_CASE("another source's chunks are verified, rebuilt and decrypted, without the fabric") {
  const layout::Scheme scheme = GENERATE(from_range(kAllSchemes));
  StoredRig rig(scheme, GENERATE(false, true));
  MemorySource source;
  rig.copy_to(source);
  Bytes host(rig.bytes.size());
  REQUIRE(!rig.read_into(host, 0, &source));
  CHECK(rig.has(host));
  CHECK(source.failures == 0);

  source.shards[0][100] ^= std::byte{1};
  std::ranges::fill(host, std::byte{0});
  const Result expected = scheme.parity > 0 ? Result() : Fault::corrupt;
  CHECK(rig.read_into(host, 0, &source) == expected);
  if (!expected) CHECK(rig.has(host));
  CHECK(source.failures >= 1);
  CHECK(rig.damage_reports == 0);
  CHECK(rig.engine->traffic().tcp_bytes == 0);
}

TEST_CASE("a read on the calling thread is decoded too, but gives up at damage") {
  StoredRig rig(GENERATE(from_range(kAllSchemes)), GENERATE(false, true));
  MemorySource source;
  rig.copy_to(source);
  engine::TableCache tables;
  Bytes host(rig.bytes.size() - 7);
  REQUIRE(engine::read_inline({rig.layout.get(), 7, host}, source, tables));
  CHECK(rig.has(host, 7));

  source.shards[0][100] ^= std::byte{1};
  CHECK(!engine::read_inline({rig.layout.get(), 7, host}, source, tables));
  CHECK(!rig.engine->read_cached(*rig.layout, 7, host));  // Its devices are no local files.
}

}  // namespace crowfly::test
