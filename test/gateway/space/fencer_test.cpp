#include "gateway/space/fencer.h"

#include <spdlog/spdlog.h>

#include <future>

#include "gateway/catalog/catalog.h"
#include "gateway/cluster/labelled_target.h"
#include "platform/async/loop.h"
#include "test/sdk/fabric/relay.h"
#include "test/support/catch.h"

namespace crowfly::gateway {
namespace {

using namespace std::chrono_literals;
using layout::kBlockBytes;
using test::eventually;

constexpr layout::DeviceId kDevice{1};
constexpr uint64_t kBlocks = test::ServedFile::kBytes / kBlockBytes;
constexpr uint64_t kPoolBytes = (kBlocks - 2 * layout::kLabelAreaBlocks) * kBlockBytes;
constexpr const char* kFencerNqn = "nqn.fencer";

template <class Start>
auto wait(Start start) {
  return Loop::wait_for(start);
}

// The real fencer, catalog and target, and a clock that the test moves.
struct Fenced {
  std::atomic<int> visits = 0;
  std::atomic<bool> admits_fencer = true;
  std::atomic<bool> admits_others = true;
  test::ServedFile served{{.admit = [this](std::string_view host, std::string_view) {
    visits += host == kFencerNqn ? 1 : 0;
    return (host == kFencerNqn ? admits_fencer : admits_others) ? target::Access::write : target::Access::none;
  }}};
  std::string url = served.over_tcp.url();
  Catalog catalog{served.folder.path() / "catalog.db", 1};
  layout::ClusterId cluster = wait([this] { return catalog.cluster.cluster(); }).state.id;
  OwnControllers own;
  layout::Instant now{};
  ReservationId open_arena;
  std::optional<Fencer> fencer;

  Fenced() {
    spdlog::set_level(spdlog::level::err);
    label_as(kDevice);
    wait([&] { return catalog.cluster.record_device({kDevice, "jbof", kBlocks}); });
    wait([&] { return catalog.objects.create_bucket({"bucket"}); });
    start();
  }

  void label_as(layout::DeviceId device) const {
    LabelledTarget(served.as_block, {}).write_labels({cluster, device, 1, kBlocks});
  }
  void start() {
    const protocol::DeviceList list{protocol::ClusterState{cluster},
                                    {protocol::Device{kDevice, "jbof", kBlocks, {url}}}};
    Fencer::Options options{FencePath::all_of(list, kFencerNqn, ""), fabric::ConnectOptions{.connect_timeout = 1h},
                            [this] { return now; }};
    options.is_own_arena = [this](const ReservationId& id) { return id == open_arena; };
    fencer.emplace(catalog.space, own, std::move(options));
  }
  // Its ids start again from 1.
  void restart_target() {
    served.target.reset();
    served.target.emplace(
        target::Options{.port = served.over_tcp.port, .subsystems = {{test::ServedFile::kNqn, served.path}}});
  }

  std::unique_ptr<fabric::Queue> connect(const std::string& host_nqn = {}) const {
    return fabric::connect(served.over_tcp, {.host_nqn = host_nqn, .keep_alive_timeout = 1h});
  }
  fabric::Controller never_made(uint16_t id) const { return {"nqn.dead", id, connect()->controller().head}; }
  protocol::Controller named(const fabric::Controller& controller) const {
    return {kDevice, url, controller.host_nqn, controller.id, controller.head};
  }
  // As an arena of so many extents, a block each.
  ReservationId quarantine(const fabric::Controller& controller, int extents = 1) {
    const ReservationId id = wait([&] { return catalog.space.open_arena(named(controller)); });
    std::vector<Future<std::vector<layout::Extent>>> refills;
    refills.reserve(extents);
    for (int count = 0; count < extents; ++count) refills.push_back(catalog.space.refill_arena(id, kDevice, {}, 1, 1));
    wait([&] { return catalog.space.close_arena(id, /*in_doubt=*/true); });
    return id;
  }

  void tend_after(std::chrono::milliseconds time) {
    now += time;
    wait([&] { return fencer->run_once(); });
  }
  DeviceStatus space() {
    return wait([&] { return catalog.cluster.usage(); }).devices.at(0);
  }
  bool is_all_freed() {
    return eventually([&] {
      tend_after(1h);
      return space().free_bytes == kPoolBytes;
    });
  }
  HeldController held() {
    return wait([&] { return fencer->list({}); }).entries.at(0).controllers.at(0);
  }
};

TEST_CASE_METHOD(Fenced, "no length of time releases the space of a live controller, and its close does") {
  auto writer = connect();
  quarantine(writer->controller());
  CHECK(held().state == "unprobed");
  for (int day = 0; day < 3; ++day) tend_after(24h);
  CHECK(held().state == "connected");
  CHECK(space().quarantined_bytes == kBlockBytes);
  CHECK_NOTHROW(test::read_back(*writer, 0, kBlockBytes));
  writer.reset();
  CHECK(is_all_freed());
}

TEST_CASE_METHOD(Fenced, "space waits for each controller of its reservation, and a live reservation's are kept") {
  auto first = connect();
  auto second = connect();
  const auto grant = wait([&] {
    return catalog.space.reserve({"key", "bucket"}, {.bucket = "bucket", .key = "k", .bytes = 1, .writes_parity = true},
                                 {});
  });
  const std::vector both{named(first->controller()), named(second->controller())};
  wait([&] { return catalog.space.extend("key", {grant.blob, 0, both}, {}); });
  wait([&] { return catalog.space.forget_controllers(grant.blob, both); });
  wait([&] { return catalog.space.release("key", {grant.blob, {kDevice}}); });
  const uint64_t bytes = space().quarantined_bytes;

  first.reset();
  REQUIRE(eventually([&] {
    tend_after(1h);
    return protocol::controller_of(held()) == both[1] &&
           wait([&] { return fencer->list({}); }).entries[0].controllers.size() == 1;
  }));
  CHECK(wait([&] { return catalog.space.free_quarantine(grant.blob, kDevice); }) == 0);
  CHECK(space().quarantined_bytes == bytes);
  second.reset();
  CHECK(is_all_freed());
}

TEST_CASE_METHOD(Fenced, "visits back off to one a minute, but what is new is probed at once") {
  const auto writer = connect();
  quarantine(writer->controller());
  for (int second = 0; second < 600; ++second) tend_after(1s);
  CHECK(visits >= 15);
  CHECK(visits <= 18);

  quarantine(never_made(999));
  tend_after(0s);
  CHECK(space().quarantined_bytes == kBlockBytes);
}

TEST_CASE_METHOD(Fenced, "a path that fails is not asked sooner for what is new") {
  admits_fencer = false;
  for (int count = 0; count < 3; ++count) {
    quarantine(never_made(999));
    tend_after(0s);
  }
  CHECK(visits == 1);
  CHECK_THAT(held().reason, has_text("does not admit host nqn.fencer"));
  admits_fencer = true;
  CHECK(is_all_freed());
}

TEST_CASE_METHOD(Fenced, "a writer that has left the allow list is held until its controller goes") {
  auto writer = connect();
  quarantine(writer->controller());
  admits_others = false;
  tend_after(0s);
  CHECK(held().state == "connected");
  writer.reset();
  CHECK(is_all_freed());
}

TEST_CASE_METHOD(Fenced, "a path that leads to another device is not believed") {
  quarantine(never_made(999));
  label_as(layout::DeviceId{2});
  tend_after(0s);
  CHECK_THAT(held().reason, has_text("now is labelled as device 2"));
  label_as(kDevice);
  CHECK(is_all_freed());
}

TEST_CASE_METHOD(Fenced, "a host NQN that a Connect would cut short is never called gone, and holds up no other") {
  quarantine({GENERATE(std::string(), std::string(300, 'n'), std::string("nqn.a\0b", 7)), 999});
  quarantine(never_made(999));
  tend_after(0s);
  CHECK(space().quarantined_bytes == kBlockBytes);
  CHECK_THAT(held().reason, has_text("host NQN is not valid"));
}

TEST_CASE_METHOD(Fenced, "a controller whose id goes to the self-test's is gone, though their NQNs are the same") {
  quarantine(connect(kFencerNqn)->controller());
  restart_target();
  tend_after(0s);
  CHECK(space().free_bytes == kPoolBytes);
}

TEST_CASE_METHOD(Fenced, "a controller whose id went to one of the gateway's is gone once that shows itself alive") {
  const fabric::Controller dead = connect("nqn.shared")->controller();
  restart_target();
  fabric::ConnectOptions options{.host_nqn = dead.host_nqn, .keep_alive_timeout = 8s};
  own.watch(options);
  const auto ours = fabric::connect(served.over_tcp, options);
  REQUIRE(ours->controller().id == dead.id);

  // One of ours that was alive only earlier may have been the one that lost its id.
  own.note_alive(url, dead, platform::Clock::now());
  quarantine(dead);
  tend_after(0s);
  CHECK(held().state == "connected");

  const auto probed_at = platform::Clock::now();
  test::Completions none;
  test::poll_until(*ours, none, [&] { return own.was_alive_after(url, dead.head, dead.id, probed_at); });
  tend_after(1h);
  CHECK(space().free_bytes == kPoolBytes);
}

TEST_CASE_METHOD(Fenced, "one of the gateway's controllers on another head does not stand in for a writer's") {
  const auto writer = connect();
  quarantine(writer->controller());
  tend_after(0s);
  own.note_alive(url, {"nqn.gateway", writer->controller().id, "another head"}, platform::Clock::now());
  tend_after(1h);
  CHECK(held().state == "connected");
}

TEST_CASE_METHOD(Fenced, "controllers that differ only in their head are each waited for") {
  const protocol::Controller here = named(connect()->controller());
  protocol::Controller elsewhere = here;
  elsewhere.head = "another head";
  const auto grant = wait([&] {
    return catalog.space.reserve({"key", "bucket"}, {.bucket = "bucket", .key = "k", .bytes = 1, .writes_parity = true},
                                 {});
  });
  wait([&] { return catalog.space.extend("key", {grant.blob, 0, {here, elsewhere}}, {}); });
  wait([&] { return catalog.space.release("key", {grant.blob, {kDevice}}); });
  REQUIRE(eventually([&] {
    tend_after(1h);
    return wait([&] { return fencer->list({}); }).entries.at(0).controllers.size() == 1;
  }));
  CHECK(protocol::controller_of(held()) == elsewhere);
  CHECK_THAT(held().reason, has_text("another head now"));
}

TEST_CASE_METHOD(Fenced, "a gateway does not release an arena that another has ended while it still writes there") {
  auto ours = connect();
  open_arena = quarantine(ours->controller());
  tend_after(0s);
  own.note_alive(url, ours->controller(), platform::Clock::now());
  tend_after(1h);
  CHECK(space().quarantined_bytes == kBlockBytes);

  ours.reset();
  open_arena = {};
  CHECK(is_all_freed());
}

TEST_CASE_METHOD(Fenced, "a quarantine of many pages, probes and extents is released from behind what is stuck") {
  auto writer = connect();
  for (int count = 0; count < 270; ++count) quarantine(writer->controller());
  for (uint16_t id = 10'000; id < 10'070; ++id) quarantine(never_made(id));
  quarantine(never_made(999), 600);
  REQUIRE(wait([&] { return fencer->list({}); }).truncated);
  CHECK(eventually([&] {
    tend_after(0s);
    return space().quarantined_bytes == 270 * kBlockBytes;
  }));
  writer.reset();
  CHECK(is_all_freed());
}

TEST_CASE_METHOD(Fenced, "a release that a crash cut short is finished without asking the target again") {
  const fabric::Controller dead{"nqn.dead", 999};
  const ReservationId id = quarantine(dead, 300);
  wait([&] { return catalog.space.forget_controllers(id, {named(dead)}); });
  CHECK(wait([&] { return catalog.space.free_quarantine(id, kDevice); }) == 256 * kBlockBytes);
  start();
  tend_after(0s);
  CHECK(space().free_bytes == kPoolBytes);
  CHECK(visits == 0);
}

TEST_CASE_METHOD(Fenced, "a stop ends a visit to a target that hangs, and releases nothing") {
  const test::Listener silent;
  url = silent.address().url();
  start();
  quarantine(never_made(999));
  auto maintaining = std::async(std::launch::async, [&] { tend_after(0s); });
  const test::RawSocket visitor = silent.accept();
  fencer->stop();
  CHECK(maintaining.wait_until(test::patience()) == std::future_status::ready);
  CHECK(space().quarantined_bytes == kBlockBytes);
}

}  // namespace
}  // namespace crowfly::gateway
