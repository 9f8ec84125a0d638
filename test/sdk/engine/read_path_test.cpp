// Reads from another source than the fabric, and into memory that the CPU cannot address.

#include <sys/mman.h>

#include "sdk/engine/chunk_source.h"
#include "sdk/engine/read_job.h"
#include "sdk/engine/table_cache.h"
#include "test/sdk/engine/rig.h"

namespace crowfly::test {
namespace {

// Its addresses fault when they are touched, and its bytes are elsewhere.
class FakeGpu final : public engine::DeviceMemory {
 public:
  explicit FakeGpu(size_t size)
      : bytes(size),
        base_(static_cast<std::byte*>(mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    REQUIRE(static_cast<void*>(base_) != MAP_FAILED);
  }
  ~FakeGpu() override { munmap(base_, bytes.size()); }

  engine::Destination all() { return {*this, base_, bytes.size()}; }

  void copy_in(std::byte* address, std::span<const std::byte> given) override {
    if (is_lost) throw std::runtime_error("the context is lost");
    if (address < base_ || address + given.size() > base_ + bytes.size()) throw std::out_of_range("a bad address");
    std::ranges::copy(given, bytes.begin() + (address - base_));
    copied += given.size();
  }

  Bytes bytes;
  std::atomic<size_t> copied = 0;
  bool is_lost = false;

 private:
  std::byte* const base_;
};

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

  void damage_first_chunk() {
    const layout::Extent& extent = shards()[0].extent;
    devices.with(number(extent.device), [&](MemoryDevice& one) { one.bytes[extent.offset_bytes()] ^= std::byte{1}; });
  }

  Result read_into(engine::Destination destination, uint64_t offset = 0, engine::ChunkSource* source = nullptr) {
    const engine::Read one{layout.get(), offset, destination, {}, source};
    return wait_for([&](const engine::Done& done) { engine->read({&one, 1}, layout, done); });
  }

  bool has(const Bytes& some, uint64_t offset = 0) const {
    return platform::chars_of(some) == platform::chars_of(bytes).substr(offset, some.size());
  }
};

const std::array kAllSchemes{layout::Scheme{}, layout::Scheme{1, 1}, layout::Scheme{3, 1}};

}  // namespace

TEST_CASE("device memory gets each byte once, even one that is rebuilt, and is never touched") {
  const layout::Scheme scheme = GENERATE(from_range(kAllSchemes));
  StoredRig rig(scheme, GENERATE(false, true));
  if (scheme.parity > 0) rig.damage_first_chunk();
  for (const uint64_t offset : {0, 7}) {
    for (const size_t size : {size_t{9}, size_t{layout::kChunkBytes}, rig.bytes.size() - offset}) {
      FakeGpu gpu(size);
      REQUIRE(!rig.read_into(gpu.all(), offset));
      CHECK(rig.has(gpu.bytes, offset));
      CHECK(gpu.copied == size);
    }
  }
  CHECK((rig.engine->traffic().recovered_bytes > 0) == (scheme.parity > 0));
}

TEST_CASE("a damaged chunk never reaches device memory") {
  StoredRig rig({}, GENERATE(false, true));
  rig.damage_first_chunk();
  FakeGpu gpu(layout::kChunkBytes);
  CHECK(rig.read_into(gpu.all()) == Fault::corrupt);
  CHECK(gpu.copied == 0);
}

TEST_CASE("a copy to device memory that fails ends the read, and blames no shard") {
  StoredRig rig(GENERATE(from_range(kAllSchemes)), false);
  FakeGpu gpu(layout::kChunkBytes);
  gpu.is_lost = true;
  CHECK(rig.read_into(gpu.all()) == Fault::undeliverable);
  CHECK(rig.damage_reports == 0);
  CHECK(rig.engine->traffic().tcp_bytes < 2 * layout::kChunkBytes);
}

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
  FakeGpu gpu(rig.bytes.size());
  const Result expected = scheme.parity > 0 ? Result() : Fault::corrupt;
  CHECK(rig.read_into(host, 0, &source) == expected);
  CHECK(rig.read_into(gpu.all(), 0, &source) == expected);
  if (!expected) CHECK((rig.has(host) && rig.has(gpu.bytes)));
  CHECK(source.failures >= 2);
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
