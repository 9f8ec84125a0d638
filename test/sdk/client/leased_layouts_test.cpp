#include "test/sdk/client/driven.h"

namespace crowfly::test {
namespace {

using client::LeasedLayoutPtr;
using Pin = client::LeasedLayouts::Pin;

constexpr auto kLease = 30'000ms;

// A gateway of one device, whose objects are one byte long.
struct Rig : Scripted {
  explicit Rig(Config config = {}) : Scripted(std::move(config)) {
    list_devices();
    context->devices.list({});
    http->seen.clear();
  }

  void list_devices() {
    const protocol::DeviceList list{cluster, {{layout::DeviceId{1}, "jbof", 1024, {"nvme+tcp://127.0.0.1:1/nqn.a/1"}}}};
    http->reply({200, {{"server", "Crowfly"}}, protocol::encode(list)});
  }

  void give_layout(uint64_t row, uint64_t feed, protocol::LayoutReply::Form form = {}, uint64_t bucket = 1) {
    const layout::Segment segment{.bytes = 1, .shards = {{{layout::DeviceId{1}, 256, 1}, {0}}}};
    layout::BlobId blob;
    blob.bytes[0] = static_cast<char>(row);
    const protocol::LayoutReply reply{
        form, cluster, layout::BucketId{bucket},           layout::RowId{row}, std::to_string(row),
        feed, kLease,  {1, {{0, 1, {blob}, 0, {segment}}}}};
    http->reply({200, {{"x-crowfly-layout", protocol::encode(reply)}}});
  }

  void give_renewal(uint64_t feed, std::vector<layout::RowId> changed = {}, bool drop = false) {
    http->reply({200, {}, protocol::encode(protocol::RenewReply{cluster, kLease, feed, drop, std::move(changed)})});
  }

  void give_hold() { http->reply({200, {}, protocol::encode(protocol::HoldReply{kLease})}); }

  LeasedLayoutPtr resolve(const std::string& key) { return layouts.resolve({"b", key}, layouts.cached("b", key), {}); }

  LeasedLayoutPtr open(const std::string& key, uint64_t row, uint64_t feed = 10) {
    give_layout(row, feed);
    LeasedLayoutPtr leased = resolve(key);
    http->seen.clear();
    return leased;
  }

  void cover(const LeasedLayoutPtr& leased) { layouts.cover(leased, clock->now(), {}); }

  // The last part of each request's target, since this was last called.
  std::string asked() {
    std::string names;
    for (const auto& request : std::exchange(http->seen, {})) {
      names.append(names.empty() ? "" : " ").append(request.line.substr(request.line.rfind('/') + 1));
    }
    return names;
  }

  protocol::ClusterState cluster{layout::ClusterId::parse(std::string(32, 'a')), 1};
  client::LeasedLayouts& layouts = context->layouts;
};

TEST_CASE("a lease runs from before its request was sent, less a tenth") {
  Rig rig;
  rig.give_layout(1, 10);
  rig.http->script.back() = [&rig, reply = rig.http->script.back()](const HttpRequest& request) {
    rig.clock->advance(20s);
    return reply(request);
  };
  const LeasedLayoutPtr leased = rig.resolve("k");
  rig.clock->advance(6999ms);
  rig.cover(leased);
  CHECK(rig.asked() == "k");

  rig.clock->advance(1ms);
  rig.give_renewal(10);
  rig.cover(leased);
  CHECK(rig.asked() == "renew");
}

TEST_CASE("a read that completed within the lease counts, however late it is looked at") {
  Rig rig;
  const LeasedLayoutPtr leased = rig.open("k", 1);
  const layout::Instant completed = rig.clock->now();
  rig.clock->advance(1h);
  rig.layouts.cover(leased, completed, {});
  CHECK(rig.asked().empty());
}

TEST_CASE("a strong read confirms its cached layout, which renews the lease") {
  Rig rig;
  const LeasedLayoutPtr first = rig.open("k", 7);
  rig.clock->advance(1min);
  rig.give_layout(7, 12, protocol::LayoutReply::Form::unchanged);
  CHECK(rig.resolve("k") == first);
  CHECK(rig.http->seen.at(0).headers.at("x-crowfly-have") == "7");
  rig.cover(first);
  CHECK(rig.asked() == "k");

  rig.give_layout(8, 13);
  CHECK(rig.resolve("k")->reply.row == layout::RowId{8});
}

TEST_CASE("the same stamp from another cluster confirms nothing") {
  Rig rig;
  const LeasedLayoutPtr first = rig.open("k", 7);
  rig.cluster.id = layout::ClusterId::parse(std::string(32, 'b'));
  rig.give_layout(7, 10, protocol::LayoutReply::Form::unchanged);
  rig.give_layout(7, 10);
  rig.list_devices();
  CHECK(rig.resolve("k") != first);
  CHECK(rig.asked() == "k k devices");
}

TEST_CASE("a new epoch fetches the device list once") {
  Rig rig;
  rig.open("a", 1);
  ++rig.cluster.epoch;
  rig.give_layout(2, 10);
  rig.list_devices();
  rig.give_layout(3, 10);
  rig.resolve("b");
  rig.resolve("c");
  CHECK(rig.asked() == "b devices c");
}

TEST_CASE("cached reads need one renewal for a bucket, and fetch only what changed") {
  Rig rig({.consistency = Consistency::cached});
  const LeasedLayoutPtr a = rig.open("a", 1);
  const LeasedLayoutPtr b = rig.open("b", 2);
  rig.open("c", 3);
  rig.clock->advance(26s);
  CHECK(rig.resolve("a") == a);
  CHECK(rig.asked().empty());

  rig.clock->advance(1s);
  rig.give_renewal(11, {layout::RowId{3}});
  rig.give_layout(4, 11);
  CHECK(rig.resolve("a") == a);
  CHECK(rig.resolve("b") == b);
  CHECK(rig.resolve("c")->reply.row == layout::RowId{4});
  CHECK(rig.asked() == "renew c");
}

TEST_CASE("a cached read with a condition asks the gateway") {
  Rig rig({.consistency = Consistency::cached});
  const LeasedLayoutPtr known = rig.open("k", 1);
  rig.http->refuse(412, "PreconditionFailed");
  CHECK(code_of([&] { rig.layouts.resolve({"b", "k", {.if_match = "\"x\""}}, known, {}); }) == "PreconditionFailed");
}

TEST_CASE("the feed renews neither a layout that it does not reach back to, nor another bucket's") {
  Rig rig;
  const LeasedLayoutPtr older = rig.open("older", 1, 5);
  const LeasedLayoutPtr newer = rig.open("newer", 2, 10);
  rig.give_layout(3, 10, {}, 2);
  const LeasedLayoutPtr elsewhere = rig.resolve("elsewhere");
  rig.clock->advance(kLease);
  rig.give_renewal(20);
  rig.cover(newer);
  CHECK_THAT(rig.http->seen.back().body, has_text("\"since\":10"));
  CHECK(newer->feed == 20);
  CHECK_FALSE(older->lease.holds(rig.clock->now()));
  CHECK_FALSE(elsewhere->lease.holds(rig.clock->now()));
}

TEST_CASE("pinned layouts are renewed together when a third of the lease has gone") {
  Rig rig;
  CHECK_FALSE(rig.layouts.renew_due({}));
  const Pin newer(rig.layouts, rig.open("newer", 2, 10));
  const Pin older(rig.layouts, rig.open("older", 1, 5));
  rig.clock->advance(9s);
  CHECK(rig.layouts.renew_due({}));
  CHECK(rig.asked().empty());

  rig.clock->advance(1s);
  rig.give_renewal(20);
  rig.layouts.renew_due({});
  CHECK_THAT(rig.http->seen.back().body, has_text("\"since\":5"));
  CHECK(rig.asked() == "renew");
}

TEST_CASE("a layout that the feed cannot renew is held from then on, and no longer found by key") {
  Rig rig;
  const LeasedLayoutPtr leased = rig.open("k", 1);
  const Pin pin(rig.layouts, leased);
  rig.clock->advance(10s);
  SECTION("its row changed") { rig.give_renewal(11, {layout::RowId{1}}); }
  SECTION("the feed says to drop all") { rig.give_renewal(11, {}, true); }
  SECTION("its bucket is gone") { rig.http->refuse(404, "NoSuchBucket"); }
  rig.give_hold();
  rig.layouts.renew_due({});
  CHECK_THAT(rig.http->seen.back().body, has_text(leased->reply.layout.pieces[0].blob.id.hex()));
  CHECK(rig.asked() == "renew hold");
  CHECK(rig.layouts.cached("b", "k") == nullptr);

  rig.clock->advance(26s);
  rig.cover(leased);
  rig.give_hold();
  rig.layouts.renew_due({});
  CHECK(rig.asked() == "hold");
}

TEST_CASE("a refused hold fails the read, and is not asked for again in the background") {
  Rig rig;
  const LeasedLayoutPtr leased = rig.open("k", 1);
  const Pin pin(rig.layouts, leased);
  rig.clock->advance(3 * kLease);
  rig.give_renewal(11, {layout::RowId{1}});
  rig.http->refuse(410, "LayoutExpired");
  CHECK(error_of([&] { rig.cover(leased); }).kind() == ErrorKind::expired);
  rig.layouts.renew_due({});
  CHECK(rig.asked() == "renew hold");
}

TEST_CASE("a renewal from another cluster renews nothing") {
  Rig rig;
  const LeasedLayoutPtr leased = rig.open("k", 1);
  rig.clock->advance(kLease);
  rig.cluster.id = layout::ClusterId::parse(std::string(32, 'b'));
  rig.give_renewal(10);
  rig.list_devices();
  rig.http->refuse(410, "LayoutExpired");
  CHECK(code_of([&] { rig.cover(leased); }) == "LayoutExpired");
}

TEST_CASE("a gateway that cannot be reached covers no read") {
  Rig rig({.max_attempts = 1});
  const LeasedLayoutPtr leased = rig.open("k", 1);
  rig.clock->advance(kLease);
  rig.http->fail(HttpFailure::Stage::unsent);
  CHECK(code_of([&] { rig.cover(leased); }) == "NetworkError");
}

TEST_CASE("a gateway that hangs leaves a reader time to renew at another") {
  Rig rig({.endpoint = "http://127.0.0.1:1,http://127.0.0.1:2"});
  const LeasedLayoutPtr leased = rig.open("k", 1);
  const layout::Lease first = leased->lease;
  const Pin pin(rig.layouts, leased);
  rig.http->script.emplace_back([&rig](const HttpRequest& request) -> HttpReply {
    rig.clock->advance(request.stall_timeout);
    throw HttpFailure(HttpFailure::Stage::sent, "timed out");
  });
  rig.give_renewal(10);
  rig.clock->advance(kLease / 3 + kLease / 10);
  rig.layouts.renew_due({});
  CHECK(first.holds(rig.clock->now()));
  CHECK(leased->lease.asked_at > first.asked_at);
}

TEST_CASE("the layout cache keeps what was used last, within its bound") {
  Rig rig({.layout_cache_bytes = 16 << 10});
  rig.open("favourite", 1);
  for (int i = 0; i < 100; ++i) {
    rig.open(std::to_string(i), 2 + i);
    REQUIRE(rig.layouts.cached("b", "favourite") != nullptr);
  }
  CHECK(rig.layouts.cached("b", "99") != nullptr);
  CHECK(rig.layouts.cached("b", "70") == nullptr);
}

TEST_CASE("a layout that leaves out bytes, or is no layout, is refused") {
  Rig rig;
  const protocol::LayoutReply no_pieces{.cluster = rig.cluster, .lease = kLease, .layout = {.size = 10}};
  rig.http->reply({200, {{"x-crowfly-layout", GENERATE_COPY(protocol::encode(no_pieces), std::string("{]"))}}});
  CHECK(code_of([&] { rig.resolve("k"); }) == "ProtocolError");
}

TEST_CASE("a device list cannot make the client open a local file") {
  Scripted rig;
  const protocol::DeviceList list{{},
                                  {{layout::DeviceId{1}, "j", 1024, {"file:///a", "nvme+tcp://127.0.0.1:1/nqn.a/1"}}}};
  rig.http->reply({200, {}, protocol::encode(list)});
  CHECK(rig.context->devices.list({})->devices.at(0).paths == std::vector<std::string>{list.devices[0].paths[1]});
}

}  // namespace
}  // namespace crowfly::test
