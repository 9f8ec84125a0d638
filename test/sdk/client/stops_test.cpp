// Stops, while a server is frozen. Every timeout is an hour, so only the stop can end a call.

#include <future>

#include "test/sdk/client/gateway_process.h"

namespace crowfly::test {
namespace {

struct Cluster {
  Cluster() { gateway.client(Path::direct).put_object({"bucket", "old"}, bytes); }

  Tapped connect(Path path) const {
    return gateway.connect({.path = path, .connect_timeout = 1h, .stall_timeout = 1h, .device_timeout = 1h});
  }

  // Stops the call once it has had time to block, and returns its error's code.
  std::string stopped(const std::function<void()>& call) {
    auto code = std::async(std::launch::async, code_of, call);
    CHECK(code.wait_for(100ms) == std::future_status::timeout);
    source.request_stop();
    CHECK(code.wait_for(20s) == std::future_status::ready);
    target.thaw();
    gateway.process().thaw();
    return code.get();
  }

  const ScratchFolder folder;
  const ServerProcess target{
      {CROWFLY_TARGET, "--file", folder.path() / "device", "--size", "128MiB", "--listen", "127.0.0.1:0"}};
  const GatewayProcess gateway{"30s", "", target.url()};
  const Bytes bytes = random_bytes(2 * kMiB, 1);
  Bytes buffer = Bytes(bytes.size());
  const std::array<ReadRange, 1> whole{{{0, buffer}}};
  std::stop_source source;
  const std::stop_token stop = source.get_token();
};

// The engine answers in order, so on return it has sent whatever it was given before.
std::shared_ptr<engine::Channel> channel_of(const Tapped& client) {
  std::promise<std::shared_ptr<engine::Channel>> opened;
  client.context->devices.engine().open_channel(layout::DeviceId{1},
                                                [&](auto channel, auto) { opened.set_value(std::move(channel)); });
  return opened.get_future().get();
}

TEST_CASE_METHOD(Cluster, "a stop ends every call to a silent gateway") {
  const Client direct = connect(Path::direct).s3;
  const Client plain = connect(Path::gateway).s3;
  const Reader reader = plain.open({"bucket", "old"});
  const MultipartUpload upload = plain.create_multipart_upload({"bucket", "k"});
  const PutRequest put{.bucket = "bucket", .key = "k", .stop = stop};
  Writer direct_writer = direct.open_writer(put);
  direct_writer.write(bytes);
  Writer plain_writer = plain.open_writer(put);
  for (int i = 0; i < 5; ++i) plain_writer.write(bytes);
  gateway.process().freeze();

  std::vector<std::function<void()>> calls{[&] { direct_writer.commit(); }, [&] { plain_writer.commit(); },
                                           [&] { reader.read_async(whole, stop).wait(); }};
  for (const Client* s3 : {&direct, &plain}) {
    calls.emplace_back([&, s3] { s3->open({.bucket = "bucket", .key = "old", .stop = stop}); });
    calls.emplace_back([&, s3] { s3->head_object({.bucket = "bucket", .key = "old", .stop = stop}); });
    calls.emplace_back([&, s3] { text_of(*s3, {.bucket = "bucket", .key = "old", .stop = stop}); });
    calls.emplace_back([&, s3] { s3->put_object(put, bytes); });
    calls.emplace_back([&, s3] { s3->upload_part({upload, 1, stop}, bytes); });
  }
  std::vector<std::future<std::string>> codes;
  codes.reserve(calls.size());
  for (const auto& call : calls) codes.push_back(std::async(std::launch::async, code_of, call));
  stopped([&] {
    for (const auto& code : codes) code.wait();
  });
  for (auto& code : codes) CHECK_THAT(code.get(), has_text("Cancelled") || has_text("OutcomeUnknown"));
}

TEST_CASE_METHOD(Cluster, "a stopped read does not wait behind others' requests to a silent gateway") {
  const Reader reader = connect(Path::gateway).s3.open({"bucket", "old"});
  Bytes others(32);
  std::vector<ReadRange> ranges;
  ranges.reserve(others.size());
  for (size_t at = 0; at < others.size(); ++at) ranges.push_back({at, std::span(others).subspan(at, 1)});
  gateway.process().freeze();
  Pending unstopped = reader.read_async(ranges);
  CHECK(stopped([&] { reader.read_async(whole, stop).wait(); }) == "Cancelled");
  unstopped.wait();
  CHECK(same(others, std::span(bytes).first(others.size())));
}

TEST_CASE_METHOD(Cluster, "a stopped read of a silent device leaves its buffer alone, and harms no other call") {
  const Tapped client = connect(Path::direct);
  const Reader reader = client.s3.open({"bucket", "old"});
  Writer writer = client.s3.open_writer({"bucket", "k"});
  writer.write(bytes);
  Bytes others(bytes.size());
  for (int worker = 0; worker < 2; ++worker) reader.read(0, others);
  target.freeze();
  Pending unstopped = reader.read_async(std::array{ReadRange{0, others}});
  SECTION("get_object") {
    CHECK(stopped([&] { client.s3.get_object({.bucket = "bucket", .key = "old", .stop = stop}, buffer); }) ==
          "Cancelled");
  }
  SECTION("wait") {
    CHECK(stopped([&] { reader.read_async(whole, stop).wait(); }) == "Cancelled");
  }
  SECTION("destruction") {
    Pending pending = reader.read_async(whole, stop);
    CHECK(stopped([&] { pending = {}; }) == "NothingThrown");
  }
  unstopped.wait();
  for (int worker = 0; worker < 2; ++worker) reader.read(0, others);
  CHECK(same(others, bytes));
  CHECK(same(buffer, Bytes(buffer.size())));
  writer.commit();
  CHECK(holds(client.s3, "k", bytes));
}

TEST_CASE_METHOD(Cluster, "a stop ends calls that wait for a connection to a device, and the client can then go") {
  target.freeze();
  SECTION("read") {
    CHECK(stopped([&] { text_of(connect(Path::direct).s3, {.bucket = "bucket", .key = "old", .stop = stop}); }) ==
          "Cancelled");
  }
  SECTION("write") {
    CHECK(stopped([&] {
            connect(Path::direct).s3.put_object({.bucket = "bucket", .key = "k", .stop = stop}, bytes);
          }) == "Cancelled");
  }
  CHECK(gateway.space().quarantined_bytes == 0);
}

TEST_CASE_METHOD(Cluster, "a stopped write to a silent device closes its controller, and is released as in doubt") {
  const Tapped client = connect(Path::direct);
  Writer writer = client.s3.open_writer({.bucket = "bucket", .key = "k", .stop = stop});
  writer.write(bytes);
  target.freeze();
  Pending pending = writer.write_async(bytes);
  const auto channel = channel_of(client);
  const bool aborts = GENERATE(false, true);
  CHECK(code_of([&] {
          source.request_stop();
          aborts ? writer.abort() : pending.wait();
        }) == (aborts ? "NothingThrown" : "Cancelled"));
  CHECK(channel->broken());
  wait_until([&] { return gateway.space().quarantined_bytes > 0; });
  target.thaw();
}

}  // namespace
}  // namespace crowfly::test
