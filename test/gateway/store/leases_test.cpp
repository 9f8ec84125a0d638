#include "test/gateway/store/rig.h"

using namespace crowfly;
using namespace crowfly::gateway;

TEST_CASE_METHOD(Rig, "retired blocks are freed a whole lease after the sweeper saw them, and no sooner") {
  put("key", "text");
  sweep_after(1h);
  remove("key");
  sweep_after(1h);
  sweep_after(29'999ms);
  CHECK(audit()["retired"] == 1);
  sweep_after(1ms);
  CHECK(audit()["retired"] == 0);
}

TEST_CASE_METHOD(Rig, "restarts with a shorter lease still wait out the longer one") {
  put("key", "text");
  remove("key");
  for (int restart = 0; restart < 2; ++restart) {
    start(1s);
    sweep_after(0s);
    sweep_after(29s);
    CHECK(audit()["retired"] == 1);
  }
  sweep_after(1s);
  CHECK(audit()["retired"] == 0);
  CHECK(wait([&] { return catalog.cluster.cluster(); }).longest_lease == 1s);
}

TEST_CASE_METHOD(Rig, "a read whose lease ran out counts only if its blocks were not freed") {
  put("key", "text");
  const auto leased = open("key");
  sweep_after(1h);
  CHECK(holds(leased, "text"));

  remove("key");
  sweep_after(1h);
  CHECK(holds(leased, "text"));

  // The bytes are still there, and match their checksum, so only the lease can tell.
  sweep_after(0s);
  sweep_after(30s);
  CHECK(refusal_of([&] { holds(leased, "text"); }) == Code::layout_expired);
}

TEST_CASE_METHOD(Rig, "a slow download holds a deleted object for as long as it runs") {
  put("key", "text");
  auto leased = open("key");
  running->leases.keep(leased);
  remove("key");
  const auto pass_leases = [&] {
    for (int step = 0; step < 10; ++step) {
      sweep_after(10s);
      wait([&] { return running->leases.hold_kept(); });
    }
  };
  pass_leases();
  CHECK(holds(leased, "text"));
  leased.reset();
  pass_leases();
  CHECK(audit()["retired"] == 0);
}

TEST_CASE_METHOD(Rig, "a lapsed reservation is quarantined only where a controller was recorded") {
  const auto grant = wait([&] {
    return catalog.space.reserve({"root", "bucket"},
                                 {.bucket = "bucket", .key = "key", .bytes = 3 << 20, .writes_parity = true}, {});
  });
  const auto extend = [&](const std::vector<protocol::Controller>& controllers) {
    wait([&] { return catalog.space.extend("root", {grant.blob, 0, controllers}, {}); });
  };
  for (int renewal = 0; renewal < 3; ++renewal) {
    sweep_after(29s);
    extend({{layout::DeviceId{2}, "path", "host", 1}});
  }
  sweep_after(0s);
  sweep_after(29s);
  CHECK(audit()["reserved"] == 3 * 256);
  sweep_after(1s);
  CHECK(audit()["quarantined"] == 256);
  CHECK(audit()["free"] == kPoolBlocks - 256);
  CHECK(refusal_of([&] { extend({}); }) == Code::reservation_ended);
}

TEST_CASE_METHOD(Rig, "the feed names replaced rows, and says drop where it cannot answer") {
  put("kept", "text");
  put("replaced", "text");
  const Resolved before = open("replaced")->resolved;
  put("replaced", "other text");
  const auto changes = [&](layout::BucketId bucket, uint64_t since) {
    return wait([&] { return catalog.feed.renew({"bucket", bucket, since}); });
  };
  const auto reply = changes(before.bucket.id, before.feed);
  CHECK(!reply.drop);
  CHECK(reply.changed == std::vector{before.object.row});
  CHECK(changes(before.bucket.id, reply.feed).changed.empty());
  CHECK(changes(before.bucket.id, reply.feed + 1).drop);
  CHECK(changes(layout::BucketId{99}, reply.feed).drop);

  // More changes than the feed keeps, all in another bucket.
  sql::Sqlite(folder.path() / "catalog.db", sql::Sqlite::Role::writer)
      .run_script("UPDATE cluster SET feed = feed + 100000");
  CHECK(changes(before.bucket.id, before.feed).changed.size() == 1);
  sweep_after(30s);
  CHECK(changes(before.bucket.id, before.feed).drop);
  CHECK(!changes(before.bucket.id, reply.feed).drop);
}

TEST_CASE_METHOD(Rig, "a copy cannot revive the bytes of an object that was deleted first") {
  put("source", "text");
  const CopyRequest request{
      ObjectName{"bucket", "source"}, {}, [&](const Resolved&) { remove("source"); }, {"bucket", "copy"}};
  CHECK(refusal_of([&] { wait([&] { return running->store.copy(request); }); }) == Code::no_such_key);
  CHECK(audit()["live"] == 0);
}
