#include "sdk/engine/lateness.h"
#include "sdk/engine/window.h"
#include "test/sdk/engine/rig.h"

using namespace crowfly;
using namespace crowfly::test;
using namespace std::chrono_literals;
using engine::Window;

namespace {

struct HedgingRig : Rig {
  Bytes bytes;

  HedgingRig(const layout::Scheme& given, size_t size, std::chrono::milliseconds hedge_after = 20ms)
      : Rig(given.data + given.parity, 8 * kMiB) {
    scheme = given;
    bytes = store(size);
    engine::Options options = devices.engine_options();
    options.threads = 1;
    options.hedge_after = hedge_after;
    restart(options);
    for (uint32_t n = 1; n <= devices.list.devices.size(); ++n) {
      devices.with(n, [](MemoryDevice& one) { one.can_divert = true; });
      channels.push_back(channel(DeviceId{n}));  // So that none is still connecting when it falls silent.
    }
  }
  ~HedgingRig() {
    channels.clear();
    engine.reset();
  }

  uint32_t device_of(size_t shard) const { return number(layout->pieces[0].segments[0].shards[shard].extent.device); }
  int connections(size_t shard) {
    return devices.with(device_of(shard), [](MemoryDevice& one) { return one.connections; });
  }

  // A read that can end only once the shard's device speaks again.
  void check_waits_for(size_t shard) {
    auto result = std::async(std::launch::async, [this] {
      Bytes buffer(bytes.size());
      return !wait_for([&](const engine::Done& done) { engine->read(layout, 0, buffer, done); }) && buffer == bytes;
    });
    CHECK(result.wait_for(200ms) == std::future_status::timeout);
    silence(device_of(shard), false);
    CHECK(result.get());
  }

  std::vector<std::shared_ptr<engine::Channel>> channels;
};

// For a device that never answers. If a busy machine made a sound one look as late, the read might wait for either.
constexpr auto kBeyondAnyHiccup = 500ms;

// Sends all that the window admits, in commands that each take `latency`.
void run_a_round(Window& window, Window::Clock::time_point& now, Window::Clock::duration latency) {
  const size_t each = window.command_bytes();
  size_t in_flight = 0;
  while (window.admits(in_flight, each, now)) in_flight += each;
  for (; in_flight > 0; in_flight -= each) window.completed(each, now, now + latency);
  now += latency;
}

}  // namespace

TEST_CASE("reads go round a silent device on the same controller, and use it again once it answers") {
  HedgingRig rig(GENERATE(layout::Scheme{1, 1}, layout::Scheme{2, 1}, layout::Scheme{4, 2}), GENERATE(5'000, 4 * kMiB),
                 kBeyondAnyHiccup);
  const int connections = rig.connections(0);
  rig.silence(rig.device_of(0), true);
  REQUIRE(!rig.read(rig.bytes));
  CHECK(rig.engine->traffic().hedged_bytes > 0);
  for (int turn = 0; turn < 10; ++turn) REQUIRE(!rig.read(rig.bytes));
  CHECK(rig.engine->traffic().steered_bytes >= 11 * std::min<uint64_t>(kMiB, rig.bytes.size()));
  CHECK(rig.engine->traffic().recovered_bytes == 0);

  rig.silence(rig.device_of(0), false);
  CHECK(eventually([&] {
    const uint64_t before = rig.engine->traffic().steered_bytes;
    return !rig.read(rig.bytes) && rig.engine->traffic().steered_bytes == before;
  }));
  CHECK(rig.connections(0) == connections);
}

TEST_CASE("reads leave a hung device even when no hedge is left") {
  HedgingRig rig({4, 3}, 4 * kMiB, kBeyondAnyHiccup);
  for (size_t shard = 0; shard < 3; ++shard) rig.silence(rig.device_of(shard), true);
  REQUIRE(!rig.read(rig.bytes));
  CHECK_FALSE(engine::HedgeBudget().covers(rig.engine->traffic().hedged_bytes));
  CHECK(rig.engine->traffic().recovered_bytes == 0);
}

TEST_CASE("a slow device is waited for when nothing else will do") {
  HedgingRig rig(GENERATE(layout::Scheme{1, 1}, layout::Scheme{2, 1}), 2 * kMiB);
  const layout::Segment& segment = rig.layout->pieces[0].segments[0];
  const size_t spare = segment.shards.size() - 1;
  rig.silence(rig.device_of(0), true);

  SECTION("the spare is down") {
    rig.devices.with(rig.device_of(spare), [](MemoryDevice& one) { one.reachable = false; });
    rig.check_waits_for(0);
  }
  SECTION("the spare is damaged") {
    rig.devices.with(rig.device_of(spare), [&](MemoryDevice& one) {
      one.bytes[segment.shards[spare].extent.offset_bytes()] ^= std::byte{1};
    });
    rig.check_waits_for(0);
  }
  SECTION("the spare is slow too") {
    rig.silence(rig.device_of(spare), true);
    const std::jthread wake([&] {
      std::this_thread::sleep_for(100ms);
      rig.silence(rig.device_of(spare), false);
      rig.silence(rig.device_of(0), false);
    });
    CHECK(!rig.read(rig.bytes));
  }
  SECTION("its transport cannot give the buffer back") {
    rig.devices.with(rig.device_of(0), [](MemoryDevice& one) { one.can_divert = false; });
    rig.check_waits_for(0);
  }
}

TEST_CASE("of two slow copies, the one that has been silent for longer is not the one waited for") {
  HedgingRig rig({1, 1}, 5'000);
  rig.silence(rig.device_of(0), true);
  REQUIRE(!rig.read(rig.bytes));
  std::this_thread::sleep_for(1s);
  rig.silence(rig.device_of(1), true);
  rig.check_waits_for(1);
}

TEST_CASE("hedges are a twentieth of reads, after a first allowance") {
  const uint64_t bytes = GENERATE(4'096, kMiB);
  engine::HedgeBudget budget;
  while (budget.covers(bytes)) budget.spend(bytes);
  int hedges = 0;
  for (int read = 0; read < 10'000; ++read) {
    budget.earn(bytes);
    if (!budget.covers(bytes)) continue;
    budget.spend(bytes);
    ++hedges;
  }
  CHECK(hedges >= 495);
  CHECK(hedges <= 500);
}

TEST_CASE("a window opens while a device is quick, closes when it is not, and starts afresh after a pause") {
  Window window(32s);
  Window::Clock::time_point now(1h);
  for (int round = 0; round < 7; ++round) run_a_round(window, now, 1ms);
  CHECK(window.bytes() == Window::kMostBytes);

  SECTION("by half in a round") {
    run_a_round(window, now, 3s);
    CHECK(window.bytes() == Window::kMostBytes / 2);
    for (int round = 0; round < 12; ++round) run_a_round(window, now, 3s);
    CHECK(window.bytes() == Window::kLeastBytes);
    CHECK(window.admits(0, window.command_bytes(), now));
  }
  SECTION("not in between") {
    run_a_round(window, now, 1500ms);
    CHECK(window.bytes() == Window::kMostBytes);
  }
  SECTION("a pause") {
    CHECK(window.admits(0, kMiB, now + 2s));
    CHECK(window.bytes() == Window::kFirstBytes);
  }
}
