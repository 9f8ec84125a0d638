// put_objects.

#include "test/sdk/client/gateway_process.h"

namespace crowfly::test {
namespace {

struct Objects {
  explicit Objects(const std::vector<size_t>& sizes) {
    for (const size_t size : sizes) {
      const std::string key = std::to_string(bodies.size());
      request.objects.push_back({key, bodies.emplace_back(random_bytes(size, bodies.size()))});
    }
  }

  bool are_in(const Client& s3) const {
    return std::ranges::all_of(request.objects,
                               [&](const auto& object) { return holds(s3, object.key, object.bytes); });
  }

  std::deque<Bytes> bodies;
  PutObjectsRequest request{"bucket"};
};

TEST_CASE("objects of any size are stored together, and read back on both paths") {
  const GatewayProcess gateway;
  const Client s3 = gateway.client(GENERATE(Path::automatic, Path::direct, Path::gateway));
  Objects objects({0, 1, 4096, 4097, 65536, 65537, 700'000, 700'000, kMiB, kMiB + 1, 0, 5, 65 * kMiB});
  objects.request.objects[3].attributes = {.content_type = "text/csv", .metadata = {{"a", "1"}}};
  objects.request.objects[3].tags = {{"stage", "test"}};
  const std::vector<PutResult> results = s3.put_objects(objects.request);
  REQUIRE(results.size() == objects.bodies.size());
  for (size_t i = 0; i < results.size(); ++i) {
    CHECK(results[i].etag == s3.head_object({"bucket", std::to_string(i)}).etag);
    CHECK(results[i].bytes == objects.bodies[i].size());
  }
  CHECK(objects.are_in(gateway.client(Path::direct)));
  CHECK(objects.are_in(gateway.client(Path::gateway)));
  CHECK(s3.head_object({"bucket", "3"}).attributes.metadata.at("a") == "1");
  CHECK(s3.get_object_tagging({"bucket", "3"}) == objects.request.objects[3].tags);
  CHECK(s3.check_catalog([](const std::string& problem) { FAIL_CHECK(problem); }).blobs > 0);
}

TEST_CASE("a thousand small objects share three requests, and each has its own space") {
  const GatewayProcess gateway;
  const Tapped client = gateway.connect();
  const Objects objects(std::vector<size_t>(2000, 5000));
  client.s3.put_objects(objects.request);
  for (const char* route : {"reserve-batch", "extend", "commit-batch"}) CHECK(client.tap->count(route) == 2);
  CHECK(gateway.payload_bytes() == 0);
  CHECK(gateway.space().reserved_bytes == 0);
  CHECK(gateway.space().live_bytes == uint64_t{2000} * 8192);
  client.s3.delete_object({"bucket", "7"});
  CHECK(gateway.space().live_bytes == uint64_t{1999} * 8192);
  CHECK(holds(client.s3, "8", objects.bodies[8]));
}

TEST_CASE("a batch whose commit's reply is lost is stored once") {
  const GatewayProcess gateway;
  const Tapped client = gateway.connect({.path = Path::direct});
  const Objects objects({10, 0, 20});
  client.tap->lose_next_reply("commit-batch");
  const std::vector<PutResult> results = client.s3.put_objects(objects.request);
  CHECK(client.tap->count("commit-batch") == 2);
  CHECK(results.at(2).etag == client.s3.head_object({"bucket", "2"}).etag);
  CHECK(gateway.space().retired_bytes == 0);
  CHECK(objects.are_in(client.s3));
}

TEST_CASE("a gateway that has no room for whole runs gets the objects one by one") {
  const GatewayProcess gateway;
  const Tapped client = gateway.connect({.path = GENERATE(Path::automatic, Path::direct)});
  const auto refusal = GENERATE(std::pair(403, "QuotaExceeded"), std::pair(507, "InsufficientStorage"));
  client.tap->after_next("reserve-batch", [&](HttpReply& reply) {
    reply.status = refusal.first;
    reply.body = std::string("<Error><Code>") + refusal.second + "</Code></Error>";
  });
  const Objects objects(std::vector<size_t>(40, 100));
  client.s3.put_objects(objects.request);
  CHECK(client.tap->count("commit-batch") == 0);
  CHECK(fallbacks(client.s3, "declined") == (client.context->config.path == Path::automatic ? 1 : 0));
  CHECK(objects.are_in(client.s3));
}

TEST_CASE("nothing is written under a grant that lacks the cipher that was asked for") {
  const GatewayProcess gateway;
  const Tapped client = gateway.connect({.path = Path::direct});
  const bool is_batch = GENERATE(false, true);
  const std::string route = is_batch ? "reserve-batch" : "reserve";
  Objects objects({is_batch ? 100 : 2 * kMiB});
  HttpReply plain_grant;
  client.tap->after_next(route, [&](HttpReply& reply) { plain_grant = reply; });
  client.s3.put_objects(objects.request);

  const uint64_t written = client.context->devices.traffic().tcp_bytes;
  objects.request.objects[0].encryption.server_side = true;
  client.tap->after_next(route, [&](HttpReply& reply) { reply = plain_grant; });
  CHECK(error_of([&] { client.s3.put_objects(objects.request); }).kind() == ErrorKind::protocol);
  CHECK(client.context->devices.traffic().tcp_bytes == written);
}

TEST_CASE("a batch that is refused or stopped stores nothing, and gives its space back") {
  const GatewayProcess gateway;
  const Tapped client = gateway.connect();
  Objects objects(std::vector<size_t>(10, 100));
  std::stop_source stop;
  objects.request.stop = stop.get_token();
  std::string code = "InvalidArgument";
  SECTION("a key repeats") { objects.request.objects[9].key = "0"; }
  SECTION("a key is empty") { objects.request.objects[9].key = ""; }
  SECTION("the last asks for a lock that the bucket lacks") {
    objects.request.objects[9].lock.legal_hold = true;
    code = "InvalidRequest";
  }
  SECTION("a stop") {
    client.tap->after_next("extend", [&](HttpReply&) { stop.request_stop(); });
    code = "Cancelled";
  }
  CHECK(code_of([&] { client.s3.put_objects(objects.request); }) == code);
  CHECK(client.s3.list_objects({"bucket"}).objects.empty());
  wait_until([&] { return gateway.space().reserved_bytes == 0; });
  CHECK(gateway.space().quarantined_bytes == 0);
}

TEST_CASE("a client with cached layouts reads what it stored in a batch") {
  const GatewayProcess gateway;
  const Client s3 = gateway.connect({.path = Path::direct, .consistency = Consistency::cached}).s3;
  for (const size_t size : {100, 200}) {
    const Objects objects({size, size});
    s3.put_objects(objects.request);
    CHECK(objects.are_in(s3));
  }
}

}  // namespace
}  // namespace crowfly::test
