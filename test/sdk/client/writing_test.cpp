// The direct path's writes: reservations, lost replies, and what is left after a failure.

#include <fstream>
#include <future>

#include "test/sdk/client/gateway_process.h"

namespace crowfly::test {
namespace {

bool is_absent(const GatewayProcess& gateway) {
  return code_of([&] { gateway.client(Path::gateway).head_object({"bucket", "k"}); }) == "NotFound";
}

void check_nothing_left(const GatewayProcess& gateway) {
  CHECK(is_absent(gateway));
  CHECK(gateway.space().reserved_bytes == 0);
  CHECK(gateway.space().quarantined_bytes == 0);
}

TEST_CASE("an upload that is not committed leaves nothing, and gives its space straight back") {
  const GatewayProcess gateway;
  const Client s3 = gateway.client(Path::direct);
  const Bytes bytes(5 * kMiB);
  SECTION("the writer is destroyed with a write in flight") {
    Pending pending;
    Writer writer = s3.open_writer({"bucket", "k"});
    pending = writer.write_async(bytes);
    CHECK(gateway.space().reserved_bytes > 0);
  }
  SECTION("it is aborted") {
    Writer writer = s3.open_writer({"bucket", "k"});
    writer.write(bytes);
    writer.abort();
    CHECK(code_of([&] { writer.commit(); }) == "InvalidArgument");
  }
  SECTION("it has another length than was stated") {
    Writer writer = s3.open_writer({.bucket = "bucket", .key = "k", .size = bytes.size() + 1});
    writer.write(bytes);
    if (GENERATE(false, true)) CHECK(code_of([&] { writer.write(bytes); }) == "InvalidArgument");
    CHECK(code_of([&] { writer.commit(); }) == "InvalidArgument");
  }
  SECTION("its source throws") {
    const Source source = [calls = 0](std::span<std::byte> room) mutable {
      if (++calls == 5) throw std::domain_error("mine");
      std::memset(room.data(), 1, room.size());
      return room.size();
    };
    CHECK_THROWS_AS(s3.put_object({"bucket", "k"}, source), std::domain_error);
  }
  SECTION("it is stopped") {
    std::stop_source stop;
    // A stop gives the device and the gateway only a moment, which a busy machine must not use up.
    const Progress stop_when_sent = [&](uint64_t done, auto) {
      wait_until([&] { return s3.stats().tcp_bytes >= done; });
      stop.request_stop();
    };
    const PutRequest request{.bucket = "bucket", .key = "k", .progress = stop_when_sent, .stop = stop.get_token()};
    CHECK(code_of([&] { s3.put_object(request, bytes); }) == "Cancelled");
    wait_until([&] { return gateway.space().reserved_bytes == 0; });
  }
  SECTION("its condition fails") {
    CHECK(code_of([&] { s3.put_object({"bucket", "k", {}, {.if_match = "\"x\""}}, bytes); }) == "NoSuchKey");
  }
  check_nothing_left(gateway);
}

TEST_CASE("a file that changes size during its upload is not stored") {
  const GatewayProcess gateway;
  const Client s3 = gateway.client(GENERATE(Path::direct, Path::gateway));
  const uint64_t new_size = GENERATE(0UL, 12 * kMiB - 1, 12 * kMiB + 1);
  const ScratchFolder folder;
  const auto file = folder.path() / "file";
  std::ofstream(file) << std::string(12 * kMiB, 'x');
  const Progress resize = [&](uint64_t done, auto) {
    if (done > 10 * kMiB) std::filesystem::resize_file(file, new_size);
  };
  CHECK_THROWS_WITH(s3.upload_file({.bucket = "bucket", .key = "k", .progress = resize}, file),
                    has_text("size changed"));
  CHECK(is_absent(gateway));
}

TEST_CASE("an idle stream's reservation is renewed in the background") {
  const GatewayProcess gateway("2s");
  const Tapped client = gateway.connect({.path = Path::direct});
  const Bytes bytes = random_bytes(4 * kMiB, 1);
  Writer writer = client.s3.open_writer({"bucket", "k"});
  writer.write(std::span(bytes).first(2 * kMiB));
  wait_until([&] { return client.tap->count("extend") >= 7; });
  writer.write(std::span(bytes).last(2 * kMiB));
  writer.commit();
  CHECK(holds(client.s3, "k", bytes));
}

TEST_CASE("no write starts once the lease has run out and cannot be renewed") {
  const GatewayProcess gateway;
  const auto clock = std::make_shared<DrivenClock>();
  const Tapped client = gateway.connect({.path = Path::direct}, {.clock = clock, .renews_in_background = false});
  const Bytes bytes(2 * kMiB);
  Writer writer = client.s3.open_writer({"bucket", "k"});
  writer.write(bytes);
  std::promise<std::shared_ptr<engine::Channel>> opened;
  client.context->devices.engine().open_channel(layout::DeviceId{1},
                                                [&](auto channel, auto) { opened.set_value(channel); });
  const auto channel = opened.get_future().get();

  client.tap->unplugged = true;
  clock->advance(26s);
  client.context->reservations.renew_due({});
  CHECK_FALSE(channel->broken());
  clock->advance(1s);
  SECTION("the lease renewer finds out") {
    client.context->reservations.renew_due({});
    CHECK(channel->broken());
    client.tap->unplugged = false;
  }
  SECTION("the writer finds out") {}
  CHECK(error_of([&] { writer.write(bytes); }).kind() == ErrorKind::expired);
  CHECK(channel->broken());
  CHECK(client.s3.stats().tcp_bytes == bytes.size());
  CHECK(code_of([&] { writer.commit(); }) == "ReservationEnded");
  CHECK(is_absent(gateway));
}

TEST_CASE("a commit whose reply is lost is asked for again, and nothing is written again") {
  const GatewayProcess gateway;
  const Bytes bytes = random_bytes(kMiB, 1);
  const unsigned attempts = GENERATE(1U, 2U);
  const Tapped client = gateway.connect({.max_attempts = attempts});
  client.tap->lose_next_reply("commit");
  const std::string code = code_of([&] { client.s3.put_object({"bucket", "k", {}, {.if_none_match = "*"}}, bytes); });
  CHECK(code == (attempts == 1 ? "OutcomeUnknown" : "NothingThrown"));
  CHECK(client.tap->count("reserve") == 1);
  CHECK(client.s3.stats().tcp_bytes == bytes.size());
  CHECK(holds(client.s3, "k", bytes));
}

TEST_CASE("a request for more space whose reply is lost is repeated, and the lost grant is freed") {
  const GatewayProcess gateway;
  const Tapped client = gateway.connect({.path = Path::direct}, {.renews_in_background = false});
  const Bytes bytes = random_bytes(41 * kMiB, 1);
  Writer writer = client.s3.open_writer({"bucket", "k"});
  writer.write(std::span(bytes).first(kMiB));
  client.tap->lose_next_reply("extend");
  writer.write(std::span(bytes).subspan(kMiB));
  writer.commit();
  CHECK(client.tap->count("extend") == 3);
  CHECK(holds(client.s3, "k", bytes));
  CHECK(gateway.space().reserved_bytes == 0);
}

TEST_CASE("nothing is written through a controller that the gateway has not recorded") {
  const GatewayProcess gateway;
  const Tapped client = gateway.connect({.path = Path::direct, .max_attempts = 1});
  client.tap->lose_next_reply("extend");
  CHECK(code_of([&] { client.s3.put_object({"bucket", "k"}, Bytes(kMiB)); }) == "NetworkError");
  CHECK(client.s3.stats().tcp_bytes == 0);
  check_nothing_left(gateway);
}

TEST_CASE("when the gateway restarts, uploads to its embedded device go on") {
  GatewayProcess gateway;
  const Client s3 = gateway.client(Path::direct);
  const Bytes bytes = random_bytes(12 * kMiB, 1);
  Writer writer = s3.open_writer({"bucket", "k"});
  writer.write(bytes);
  bool restarted = false;
  const Progress restart = [&](auto, auto) {
    if (!std::exchange(restarted, true)) gateway.restart();
  };
  s3.put_object({.bucket = "bucket", .key = "buffer", .progress = restart}, bytes);
  CHECK(holds(s3, "buffer", bytes));
  Bytes whole = bytes;
  // So that the break is met by a write, or by the last Flush.
  if (GENERATE(true, false)) {
    whole.insert(whole.end(), bytes.begin(), bytes.begin() + 5 * kMiB + 77);
    writer.write(std::span(whole).subspan(bytes.size()));
  }
  CHECK(writer.commit().route.path == Path::direct);
  CHECK(holds(s3, "k", whole));
}

static void remove_paths(HttpReply& reply) {
  auto list = protocol::decode<protocol::DeviceList>(reply.body);
  list.devices.at(0).paths.clear();
  reply.body = protocol::encode(list);
}

TEST_CASE("a write that cannot reach a device asks whether its paths have changed") {
  const GatewayProcess gateway;
  const Tapped client = gateway.connect();
  client.tap->after_next("devices", remove_paths);
  CHECK(client.s3.put_object({"bucket", "buffer"}, random_bytes(2 * kMiB, 1)).route.path == Path::direct);
  CHECK(client.tap->count("reserve") == 1);
}

TEST_CASE("a write with no way to the device releases its reservation and falls back") {
  const GatewayProcess gateway;
  const Tapped client = gateway.connect();
  client.tap->after_next("devices", [&client](HttpReply& reply) {
    remove_paths(reply);
    client.tap->after_next("devices", remove_paths);
  });
  const Bytes bytes = random_bytes(2 * kMiB, 1);
  Writer writer = client.s3.open_writer({"bucket", "stream"});
  writer.write(bytes);
  CHECK(writer.commit().route.path == Path::gateway);
  CHECK(client.s3.put_object({"bucket", "buffer"}, bytes).route.path == Path::gateway);
  CHECK(client.tap->count("reserve") == 1);
  CHECK(client.tap->count("release") == 1);
  CHECK(fallbacks(client.s3, "no_fabric") == 2);
  CHECK(holds(client.s3, "stream", bytes));
}

TEST_CASE("an object larger than a blob may be goes as parts") {
  const GatewayProcess gateway;
  const Tapped client = gateway.connect({.path = Path::direct});
  client.context->max_blob_bytes = 6 * kMiB;
  const Bytes bytes = random_bytes(GENERATE(18 * kMiB, 13 * kMiB + 1), 1);
  const PutResult result = client.s3.put_object({"bucket", "k", {.content_type = "a/b"}}, bytes);
  CHECK_THAT(result.etag, has_text("-3"));
  CHECK(gateway.payload_bytes() == 0);
  CHECK(client.s3.head_object({"bucket", "k"}).attributes.content_type == "a/b");
  CHECK(holds(gateway.client(Path::gateway), "k", bytes));
}

TEST_CASE("a stream fits into a pool that has just room for it, and a longer one is refused") {
  const GatewayProcess gateway("30s", "24MiB");
  const Client s3 = gateway.client(Path::automatic);
  Writer too_long = s3.open_writer({"bucket", "k"});
  CHECK(code_of([&] { too_long.write(Bytes(24 * kMiB)); }) == "InsufficientStorage");
  check_nothing_left(gateway);
  Writer writer = s3.open_writer({"bucket", "k"});
  writer.write(Bytes(20 * kMiB));
  CHECK(writer.commit().route.path == Path::direct);
}

}  // namespace
}  // namespace crowfly::test
