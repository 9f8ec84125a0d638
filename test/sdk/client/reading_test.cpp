// The direct path's reads, while objects and gateways change beneath them.

#include <fstream>

#include "test/sdk/client/gateway_process.h"

namespace crowfly::test {
namespace {

void put_through_gateway(const GatewayProcess& gateway, std::string_view text) {
  gateway.client(Path::gateway).put_object({"bucket", "k"}, platform::bytes_of(text));
}

// From then on, this client finds no path to the device.
void cut_off_device(client::Context& context) {
  protocol::DeviceList list = *context.devices.list({});
  list.devices.at(0).paths.clear();
  context.devices.engine().set_devices(list);
}

TEST_CASE("a strong read sees another client's write at once, for one request") {
  const GatewayProcess gateway;
  const Tapped reader = gateway.connect({.path = Path::direct});
  put_through_gateway(gateway, "the first");
  CHECK(text_of(reader.s3, {"bucket", "k"}) == "the first");
  CHECK(text_of(reader.s3, {"bucket", "k"}) == "the first");
  put_through_gateway(gateway, "second");
  CHECK(text_of(reader.s3, {"bucket", "k"}) == "second");
  gateway.client(Path::gateway).delete_object({"bucket", "k"});
  CHECK(code_of([&] { text_of(reader.s3, {"bucket", "k"}); }) == "NoSuchKey");
  CHECK(reader.tap->count("k") == 4);
  CHECK(reader.tap->count("devices") == 1);
  CHECK(reader.s3.stats().layouts_reused == 1);
}

TEST_CASE("a cached layout's blocks are read while it is being confirmed") {
  const GatewayProcess gateway;
  const Tapped reader = gateway.connect({.path = Path::direct});
  put_through_gateway(gateway, "bytes");
  text_of(reader.s3, {"bucket", "k"});
  const uint64_t before = reader.s3.stats().tcp_bytes;
  reader.tap->after_next("k", [&](HttpReply&) { wait_until([&] { return reader.s3.stats().tcp_bytes > before; }); });
  CHECK(text_of(reader.s3, {"bucket", "k"}) == "bytes");
  CHECK(reader.s3.stats().tcp_bytes == 2 * before);
}

TEST_CASE("a cached read is stale for at most a lease, and never misses the client's own write") {
  const GatewayProcess gateway;
  const auto clock = std::make_shared<DrivenClock>();
  const Tapped reader = gateway.connect({.consistency = Consistency::cached}, {.clock = clock});
  put_through_gateway(gateway, "first");
  CHECK(text_of(reader.s3, {"bucket", "k"}) == "first");
  put_through_gateway(gateway, "second");
  CHECK(text_of(reader.s3, {"bucket", "k"}) == "first");
  CHECK(reader.tap->count("k") == 1);
  clock->advance(30s);
  CHECK(text_of(reader.s3, {"bucket", "k"}) == "second");

  reader.s3.put_object({"bucket", "k"}, platform::bytes_of("mine"));
  CHECK(text_of(reader.s3, {"bucket", "k"}) == "mine");
  reader.s3.delete_objects({"bucket", {"k"}});
  CHECK(code_of([&] { text_of(reader.s3, {"bucket", "k"}); }) == "NoSuchKey");
}

TEST_CASE("an idle reader of a deleted object keeps it for many leases, and closing frees it") {
  const GatewayProcess gateway("2s");
  const Client s3 = gateway.client(Path::direct);
  const Bytes bytes = random_bytes(3 * kMiB, 1);
  s3.put_object({"bucket", "k"}, bytes);
  {
    const Reader reader = s3.open({"bucket", "k"});
    s3.delete_object({"bucket", "k"});
    s3.delete_bucket({"bucket"});
    wait_until([&] { return s3.stats().holds >= 6; });
    Bytes buffer(bytes.size());
    reader.read(0, buffer);
    CHECK(same(buffer, bytes));
  }
  wait_until([&] { return gateway.space().retired_bytes == 0; });
}

TEST_CASE("a reader that was paused past reclaim gets an error, whatever the blocks hold") {
  const GatewayProcess gateway("1s");
  const Tapped paused = gateway.connect({.path = Path::direct}, {.renews_in_background = false});
  const Client s3 = gateway.client(Path::gateway);
  Bytes bytes = random_bytes(2 * kMiB, 1);
  s3.put_object({"bucket", "k"}, bytes);
  const Reader reader = paused.s3.open({"bucket", "k"});
  s3.delete_object({"bucket", "k"});
  wait_until([&] { return gateway.space().retired_bytes == 0; });
  if (GENERATE(false, true)) s3.put_object({"bucket", "other"}, random_bytes(8 * kMiB, 2));
  const Error error = error_of([&] { reader.read(0, bytes); });
  CHECK(error.kind() == ErrorKind::expired);
  CHECK(error.code() == "LayoutExpired");
  CHECK(paused.s3.stats().direct_read_bytes == 0);
}

TEST_CASE("a reader on plain S3 fails rather than mix versions") {
  const GatewayProcess gateway;
  put_through_gateway(gateway, "first");
  const Reader reader = gateway.client(Path::gateway).open({"bucket", "k"});
  put_through_gateway(gateway, "other");
  Bytes buffer(5);
  CHECK(code_of([&] { reader.read(0, buffer); }) == "PreconditionFailed");
}

TEST_CASE("clients and open readers follow a gateway's restart to its new port") {
  GatewayProcess gateway;
  const Client s3 = gateway.client(Path::direct);
  const Client holder = gateway.client(Path::direct);
  const Bytes bytes = random_bytes(2 * kMiB, 1);
  s3.put_object({"bucket", "k"}, bytes);
  CHECK(holds(s3, "k", bytes));
  const Reader reader = holder.open({"bucket", "k"});
  Bytes buffer(bytes.size());
  reader.read(0, std::span(buffer).first(1));

  gateway.restart();
  CHECK(holds(s3, "k", bytes));
  s3.put_object({"bucket", "after"}, bytes);
  reader.read(0, buffer);
  CHECK(same(buffer, bytes));
  CHECK(gateway.payload_bytes() == 0);
}

TEST_CASE("a download that loses its device goes on by plain S3, on the same version only") {
  const GatewayProcess gateway;
  const Tapped reader = gateway.connect();
  const Bytes bytes = random_bytes(40 * kMiB, 1);
  gateway.client(Path::direct).put_object({"bucket", "k"}, bytes);
  const bool overwritten = GENERATE(false, true);
  std::string got;
  const std::string code = code_of([&] {
    const GetResult result = reader.s3.get_object({"bucket", "k", 5}, [&](std::span<const std::byte> more) {
      if (got.empty()) cut_off_device(*reader.context);
      if (got.empty() && overwritten) gateway.client(Path::direct).put_object({"bucket", "k"}, Bytes(bytes.size()));
      got += platform::chars_of(more);
    });
    CHECK(result.route.path == Path::gateway);
    CHECK(result.bytes == bytes.size() - 5);
  });
  CHECK(code == (overwritten ? "PreconditionFailed" : "NothingThrown"));
  CHECK(same(platform::bytes_of(got), std::span(bytes).subspan(5, overwritten ? got.size() : bytes.size() - 5)));
  CHECK(fallbacks(reader.s3, "no_fabric") == 1);
}

TEST_CASE("a reader with no way to the device falls back, or with path direct fails") {
  const GatewayProcess gateway;
  put_through_gateway(gateway, "bytes");
  const Path path = GENERATE(Path::automatic, Path::direct);
  const Tapped client = gateway.connect({.path = path});
  const Reader reader = client.s3.open({"bucket", "k"});
  cut_off_device(*client.context);
  Bytes buffer(5);
  CHECK(code_of([&] { reader.read(0, buffer); }) == (path == Path::direct ? "NoDirectPath" : "NothingThrown"));
  if (path == Path::automatic) CHECK(platform::chars_of(buffer) == "bytes");
}

TEST_CASE("a device's first path failing is counted, and the next one serves") {
  const GatewayProcess gateway;
  put_through_gateway(gateway, "bytes");
  const Tapped client = gateway.connect({.path = Path::direct});
  client.tap->after_next("devices", [](HttpReply& reply) {
    auto list = protocol::decode<protocol::DeviceList>(reply.body);
    std::vector<std::string>& paths = list.devices.at(0).paths;
    paths.insert(paths.begin(), "nvme+rdma" + paths.at(0).substr(paths.at(0).find(':')));
    reply.body = protocol::encode(list);
  });
  Bytes buffer(5);
  CHECK(client.s3.get_object({"bucket", "k"}, buffer).route.transport == "tcp");
  CHECK(fallbacks(client.s3, "next_path") == 1);
}

TEST_CASE("a flipped bit is an error, and no reason to fall back") {
  const GatewayProcess gateway;
  const Client s3 = gateway.client(Path::automatic);
  put_through_gateway(gateway, "bytes");
  const uint64_t block = s3.layout({"bucket", "k"}).extents.at(0).first_block;
  std::fstream(gateway.device_file(), std::ios::in | std::ios::out).seekp(block * 4096).put('c');
  CHECK(error_of([&] { text_of(s3, {"bucket", "k"}); }).kind() == ErrorKind::corrupt);
  CHECK(s3.stats().fallbacks.empty());
}

TEST_CASE("a stop, or a sink's own exception, ends a download") {
  const GatewayProcess gateway;
  const Client s3 = gateway.client(GENERATE(Path::direct, Path::gateway));
  s3.put_object({"bucket", "k"}, Bytes(20 * kMiB));
  std::stop_source stop;
  const Sink stopper = [&stop](std::span<const std::byte>) { stop.request_stop(); };
  CHECK(code_of([&] { s3.get_object({.bucket = "bucket", .key = "k", .stop = stop.get_token()}, stopper); }) ==
        "Cancelled");
  const Sink thrower = [](std::span<const std::byte>) { throw std::domain_error("mine"); };
  CHECK_THROWS_AS(s3.get_object({"bucket", "k"}, thrower), std::domain_error);
  CHECK(holds(s3, "k", Bytes(20 * kMiB)));
}

}  // namespace
}  // namespace crowfly::test
