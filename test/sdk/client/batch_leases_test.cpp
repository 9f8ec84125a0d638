// How batches' leases are kept, against the real gateway and on a driven clock.

#include <future>

#include "test/sdk/client/batch_rig.h"

namespace crowfly::test {
namespace {

// The rules are the same for a Reader, and for objects that are read together.
struct EitherWay : BatchRig {
  using BatchRig::BatchRig;

  std::string read(const ObjectBatch& batch, size_t index) const {
    return is_together ? read_together(batch, {index}).front() : test::read(batch, index);
  }

  const bool is_together = pick();

 private:
  static bool pick() { return GENERATE(false, true); }
};

void drop_next_renewal(const Tapped& client) {
  client.tap->after_next("renew", [](HttpReply& reply) {
    auto renewal = protocol::decode<protocol::RenewReply>(reply.body);
    renewal.drop = true;
    renewal.changed.clear();
    reply.body = protocol::encode(renewal);
  });
}

// So that the next batch has a later feed number.
void advance_feed(const BatchRig& rig) {
  rig.put("scratch", "1");
  rig.put("scratch", "2");
}

TEST_CASE("batches cost no request while their lease holds, and then one renewal for them all") {
  EitherWay rig;
  std::vector<ObjectBatch> batches;
  for (const char* key : {"a", "b", "c"}) {
    batches.push_back(rig.make({key, key}));
    advance_feed(rig);
  }
  CHECK(rig.s3.stats().layouts_fetched == 6);
  const auto read_all = [&] { return rig.read(batches[2], 0) + rig.read(batches[0], 0) + rig.read(batches[1], 0); };
  rig.clock->advance(26'999ms);
  CHECK(read_all() == "cab");
  CHECK(rig.asked() == "3 batch");

  for (const auto pause : {1ms, 30'000ms, 36'000'000ms}) {
    rig.clock->advance(pause);
    CHECK_FALSE(rig.reader.context->layouts.renew_due({}));
    CHECK(read_all() == "cab");
    CHECK(rig.asked() == "1 renew");
  }
}

TEST_CASE("the renewal for an open reader serves the batches too, but not another bucket's") {
  EitherWay rig;
  rig.writer.create_bucket({"elsewhere"});
  rig.writer.put_object({"elsewhere", "k"}, platform::bytes_of("far"));
  const ObjectBatch far = rig.s3.list_batch({"elsewhere"}).batch;
  const ObjectBatch older = rig.make({"a"});
  advance_feed(rig);
  const Reader reader = rig.make({"b"}).open(0);
  rig.clock->advance(20s);
  rig.reader.context->layouts.renew_due({});
  rig.clock->advance(20s);
  CHECK(rig.read(older, 0) + contents_of(reader) == "ab");
  CHECK(rig.asked() == "2 batch, 1 list, 1 renew");
  CHECK(rig.read(far, 0) == "far");
  CHECK(rig.asked() == "1 renew");
}

TEST_CASE("threads that find the lease run out share one renewal") {
  EitherWay rig;
  const ObjectBatch batch = rig.make({"a"});
  rig.clock->advance(1min);
  std::vector<std::future<std::string>> reads(8);
  for (auto& one : reads) one = std::async(std::launch::async, [&] { return rig.read(batch, 0); });
  for (auto& one : reads) CHECK(one.get() == "a");
  CHECK(rig.asked() == "1 batch, 1 renew");
}

TEST_CASE("a thread that waits for another's renewal can be stopped") {
  const EitherWay rig;
  const ObjectBatch batch = rig.make({"a"});
  rig.clock->advance(1min);
  rig.reader.tap->after_next("renew", [&batch](HttpReply&) {
    std::stop_source stop;
    auto waiter = std::async(std::launch::async, [&] { return error_of([&] { batch.open(0, stop.get_token()); }); });
    CHECK(waiter.wait_for(20ms) == std::future_status::timeout);
    stop.request_stop();
    CHECK(waiter.get().kind() == ErrorKind::cancelled);
  });
  CHECK(rig.read(batch, 0) == "a");
}

TEST_CASE("a batch whose gateway cannot be reached opens nothing past its lease, and recovers") {
  const EitherWay rig;
  const ObjectBatch batch = rig.make({"a"});
  rig.reader.tap->unplugged = true;
  CHECK(rig.read(batch, 0) == "a");
  rig.clock->advance(1min);
  CHECK(error_of([&] { batch.open(0); }).kind() == ErrorKind::network);
  rig.reader.tap->unplugged = false;
  CHECK(rig.read(batch, 0) == "a");
}

TEST_CASE("what was replaced or deleted is read as it was, under a hold") {
  EitherWay rig(Path::direct, "600s");
  const ObjectBatch batch = rig.make({"kept", "replaced", "deleted"});
  rig.put("replaced", "anew");
  rig.writer.delete_object({"bucket", "deleted"});
  CHECK(rig.read(batch, 1) + rig.read(batch, 2) == "replaceddeleted");
  CHECK(rig.asked() == "1 batch");

  rig.clock->advance(1h);
  CHECK(rig.read(batch, 0) == "kept");
  CHECK(rig.asked() == "1 renew");
  CHECK(rig.read(batch, 1) + rig.read(batch, 2) == "replaceddeleted");
  CHECK(rig.asked() == "2 hold");

  // The feed tells of a change only once.
  rig.clock->advance(1h);
  CHECK(rig.read(batch, 0) + rig.read(batch, 1) == "keptreplaced");
  CHECK(rig.asked() == "1 renew, 1 hold");
}

TEST_CASE("what has been reclaimed is expired, however the batch learns of it") {
  const EitherWay rig(Path::direct, "1s");
  ObjectBatch batch = rig.make({"kept", "gone"});
  const Reader opened_before = batch.open(1);
  rig.writer.delete_object({"bucket", "gone"});
  wait_until([&] { return rig.gateway.space().retired_bytes == 0; });
  rig.put("gone", "GONE");

  const Tapped other = rig.connect();
  SECTION("from the feed") { rig.clock->advance(1min); }
  SECTION("after a drop") {
    rig.clock->advance(1min);
    drop_next_renewal(rig.reader);
  }
  SECTION("in another process, within the lease that it was saved under") {
    batch = other.s3.restore_batch(batch.save());
  }
  CHECK(rig.read(batch, 0) == "kept");
  CHECK(error_of([&] { rig.read(batch, 1); }).kind() == ErrorKind::expired);
  rig.clock->advance(1min);
  CHECK(error_of([&] { contents_of(opened_before); }).kind() == ErrorKind::expired);
}

TEST_CASE("after a drop one request confirms a batch, and the feed serves it again") {
  EitherWay rig(Path::direct, "600s");
  const ObjectBatch batch = rig.make({"a", "b", "c", "replaced"});
  rig.put("replaced", "anew");
  rig.asked();
  rig.clock->advance(1h);
  drop_next_renewal(rig.reader);
  CHECK(rig.read(batch, 0) + rig.read(batch, 1) + rig.read(batch, 2) == "abc");
  CHECK(rig.asked() == "1 batch, 1 renew");
  CHECK(rig.read(batch, 3) == "replaced");
  CHECK(rig.asked() == "1 hold");

  rig.clock->advance(1h);
  CHECK(rig.read(batch, 0) == "a");
  CHECK(rig.asked() == "1 renew");
}

TEST_CASE("a batch that the feed no longer reaches does not take younger ones with it") {
  EitherWay rig;
  const ObjectBatch older = rig.make({"a"});
  advance_feed(rig);
  const ObjectBatch younger = rig.make({"b"});
  const Reader reader = younger.open(0);
  rig.asked();
  rig.clock->advance(1min);
  drop_next_renewal(rig.reader);
  CHECK(contents_of(reader) + rig.read(younger, 0) == "bb");
  CHECK(rig.asked() == "2 renew");
  CHECK(rig.read(older, 0) == "a");
  CHECK(rig.asked() == "1 batch");
}

TEST_CASE("a bucket that was deleted, or made again, confirms nothing") {
  EitherWay rig(Path::direct, "600s");
  const ObjectBatch batch = rig.make({"k"});
  rig.writer.delete_object({"bucket", "k"});
  rig.writer.delete_bucket({"bucket"});
  if (GENERATE(false, true)) {
    rig.writer.create_bucket({"bucket"});
    rig.put("k", "K");
  }
  rig.asked();
  rig.clock->advance(1h);
  CHECK(rig.read(batch, 0) == "k");
  CHECK(rig.asked() == "1 batch, 1 renew, 1 hold");
}

TEST_CASE("restored batches have no lease, and one renewal revives them all") {
  EitherWay rig;
  const Client parent = rig.connect().s3;
  std::vector<ObjectBatch> batches;
  for (const char* key : {"a", "b", "c"}) {
    rig.put(key, key);
    batches.push_back(rig.s3.restore_batch(parent.open_batch({"bucket", {key}}).save()));
    advance_feed(rig);
  }
  CHECK(batches[1].object(0).key == "b");
  CHECK(rig.s3.stats().requests == 0);
  CHECK(rig.read(batches[2], 0) + rig.read(batches[0], 0) + rig.read(batches[1], 0) == "cab");
  CHECK(rig.asked() == "1 renew");
}

TEST_CASE("a batch outlives a restart of the gateway, and fetches the new device list once") {
  EitherWay rig;
  const ObjectBatch batch = rig.make({"a", "b"});
  CHECK(rig.read(batch, 0) == "a");
  rig.gateway.restart();
  rig.clock->advance(1min);
  CHECK(rig.read(batch, 0) + rig.read(batch, 1) + rig.read(batch, 0) == "aba");
  CHECK(rig.reader.tap->count("devices") == 2);
}

}  // namespace
}  // namespace crowfly::test
