#include "sidecar/cache/node_cache.h"

#include <deque>
#include <future>

#include "test/support/bytes.h"
#include "test/support/catch.h"

namespace crowfly::sidecar {
namespace {

using engine::Fault;

const std::vector<std::byte> kShard = test::random_bytes(test::kMiB, 7);

// A home that answers only when it is told to.
struct HeldHome final : PeerChooser, engine::ChunkCache {
  std::shared_ptr<engine::ChunkCache> home_of(const engine::ChunkRange& /*range*/) override {
    return {std::shared_ptr<void>(), this};
  }
  void fetch(const engine::StoredRead& read, engine::Done done) override { asked.emplace_back(read, std::move(done)); }
  void discard(const engine::ChunkRange& /*range*/) override { ++discards; }

  void answer(std::optional<Fault> fault = {}) {
    const auto [read, done] = std::move(asked.front());
    asked.pop_front();
    if (!fault) std::copy_n(&kShard[read.range.offset], read.into.size(), read.into.begin());
    done(fault ? std::make_exception_ptr(engine::Error(*fault, {}, "as told")) : nullptr);
  }

  std::deque<std::pair<engine::StoredRead, engine::Done>> asked;
  int discards = 0;
};

struct ChunkReader {
  bool has_ended() const { return outcome.wait_for(std::chrono::seconds(0)) == std::future_status::ready; }
  bool has_its_bytes() const {
    return has_ended() && !outcome.get() && std::equal(bytes.begin(), bytes.end(), &kShard[range.offset]);
  }
  Fault fault() const { return engine::error_in(outcome.get()).fault(); }

  engine::ChunkRange range;
  std::vector<std::byte> bytes;
  std::stop_source stop;
  std::shared_future<std::exception_ptr> outcome;
};

struct CacheRig {
  ChunkReader& read(uint64_t first, uint32_t chunks, bool fails_fast = false, bool is_peer = false) {
    ChunkReader& reader = readers.emplace_back();
    reader.range = {.offset = first * kEntryBytes, .bytes = chunks * kEntryBytes};
    reader.bytes.resize(reader.range.bytes);
    const auto ended = std::make_shared<std::promise<std::exception_ptr>>();
    reader.outcome = ended->get_future();
    cache.fetch({reader.range, reader.bytes, fails_fast, reader.stop.get_token()}, {devices, is_peer ? nullptr : &home},
                [ended](const std::exception_ptr& error) { ended->set_value(error); });
    return reader;
  }

  prometheus::Registry registry;
  NodeCache cache{{.memory_bytes = 4 * test::kMiB}, registry};
  std::deque<ChunkReader> readers;
  HeldHome home;
  engine::Engine devices{{}};  // It knows none, so a read that reaches it fails as unknown_device.
};

TEST_CASE_METHOD(CacheRig, "reads that overlap fetch each chunk once") {
  const ChunkReader& first = read(2, 4);
  const ChunkReader& second = read(0, 8);
  const ChunkReader& third = read(3, 1);
  REQUIRE(home.asked.size() == 3);
  CHECK(home.asked[1].first.range.bytes + home.asked[2].first.range.bytes == 4 * kEntryBytes);
  home.answer();
  CHECK((first.has_its_bytes() && third.has_its_bytes() && !second.has_ended()));
  home.answer();
  home.answer();
  CHECK(second.has_its_bytes());
  CHECK(read(0, 8).has_its_bytes());

  cache.discard(first.range, &home);
  CHECK(home.discards == 1);
  const ChunkReader& again = read(0, 8);
  REQUIRE(home.asked.size() == 1);
  CHECK(home.asked[0].first.range == first.range);
  home.answer();
  CHECK(again.has_its_bytes());
}

TEST_CASE_METHOD(CacheRig, "a stop ends only its own read") {
  read(0, 2);
  ChunkReader& stopped = read(0, 2);
  const ChunkReader& other = read(0, 2);
  stopped.stop.request_stop();
  REQUIRE(stopped.has_ended());
  CHECK(stopped.fault() == Fault::cancelled);
  home.answer(Fault::cancelled);
  REQUIRE(home.asked.size() == 1);
  home.answer();
  CHECK(other.has_its_bytes());
}

TEST_CASE_METHOD(CacheRig, "a read that fails fast neither fails a patient one nor waits behind it") {
  read(0, 1, /*fails_fast=*/true);
  const ChunkReader& hasty = read(0, 1, /*fails_fast=*/true);
  const ChunkReader& patient = read(0, 1);
  home.answer(Fault::slow);
  CHECK(hasty.fault() == Fault::slow);
  const ChunkReader& late = read(0, 1, /*fails_fast=*/true);
  REQUIRE(home.asked.size() == 2);
  home.answer();
  home.answer();
  CHECK((patient.has_its_bytes() && late.has_its_bytes()));
}

TEST_CASE_METHOD(CacheRig, "a peer's read goes to the devices, and so does one that a peer failed") {
  const ChunkReader& own = read(0, 1);
  CHECK(read(0, 1, false, /*is_peer=*/true).fault() == Fault::unknown_device);
  home.answer(Fault::uncached);
  CHECK(own.fault() == Fault::unknown_device);
}

}  // namespace
}  // namespace crowfly::sidecar
