// Renames and appends: lost replies, streams, and servers that do not know them.

#include "test/sdk/client/gateway_process.h"

namespace crowfly::test {
namespace {

using platform::bytes_of;

const RenameRequest kRename{"bucket", {{"a", "b"}}};

PutRequest appending(uint64_t offset) { return {.bucket = "bucket", .key = "k", .write_offset = offset}; }

TEST_CASE("a rename whose reply is lost succeeds, and leaves a newer source alone") {
  const GatewayProcess gateway;
  const Tapped client =
      gateway.connect({.consistency = Consistency::cached}, {.clock = std::make_shared<DrivenClock>()});
  const Client other = gateway.client(Path::gateway);
  const std::string etag = other.put_object({"bucket", "a"}, bytes_of("first")).etag;
  CHECK(text_of(client.s3, {"bucket", "a"}) == "first");
  client.tap->after_next("rename", [&](HttpReply&) {
    other.put_object({"bucket", "a"}, bytes_of("second"));
    throw HttpFailure(HttpFailure::Stage::sent, "it broke");
  });
  CHECK(client.s3.rename_objects(kRename).at(0).etag == etag);
  CHECK(client.tap->count("rename") == 2);
  CHECK(text_of(client.s3, {"bucket", "a"}) == "second");
  CHECK(text_of(client.s3, {"bucket", "b"}) == "first");
}

TEST_CASE("a rename is not sent again once the gateway may have forgotten it") {
  const GatewayProcess gateway;
  const auto clock = std::make_shared<DrivenClock>();
  const Tapped client = gateway.connect({}, {.clock = clock});
  client.s3.put_object({"bucket", "a"}, bytes_of("first"));
  client.tap->after_next("rename", [&](HttpReply&) {
    clock->advance(1h);
    throw HttpFailure(HttpFailure::Stage::sent, "it broke");
  });
  CHECK(error_of([&] { client.s3.rename_objects(kRename); }).kind() == ErrorKind::outcome_unknown);
  CHECK(client.tap->count("rename") == 1);
}

TEST_CASE("an append whose reply is lost happens once, and is not reported as refused") {
  const GatewayProcess gateway;
  const Path path = GENERATE(Path::direct, Path::gateway);
  const Tapped client = gateway.connect({.path = path});
  client.s3.put_object({"bucket", "k"}, bytes_of("head"));
  client.tap->lose_next_reply(path == Path::direct ? "commit" : "k");
  const std::string code = code_of([&] { client.s3.put_object(appending(4), bytes_of("tail")); });
  CHECK(code == (path == Path::direct ? "NothingThrown" : "OutcomeUnknown"));
  CHECK(text_of(client.s3, {"bucket", "k"}) == "headtail");
}

TEST_CASE("a stream of several parts' length is one append on either path") {
  const GatewayProcess gateway;
  const Client s3 = gateway.client(GENERATE(Path::direct, Path::gateway));
  const Bytes bytes = random_bytes(35 * kMiB, 1);
  constexpr uint64_t kHead = 1001;
  PutRequest request = appending(kHead);
  request.conditions.if_match = s3.put_object({"bucket", "k"}, std::span(bytes).first(kHead)).etag;
  const Reader before = s3.open({"bucket", "k"});
  Writer writer = s3.open_writer(request);
  writer.write(std::span(bytes).subspan(kHead));
  const PutResult result = writer.commit();
  CHECK(result.bytes == bytes.size() - kHead);
  CHECK_FALSE(result.headers.contains("x-amz-checksum-crc32c"));
  CHECK(holds(s3, "k", bytes));
  CHECK(before.info().size == kHead);
}

TEST_CASE("an append that would need a multipart upload is refused, and replaces nothing") {
  const GatewayProcess gateway;
  const Tapped client = gateway.connect({.path = GENERATE(Path::direct, Path::gateway)});
  client.context->max_blob_bytes = 64 * kMiB;
  client.s3.put_object({"bucket", "k"}, bytes_of("head"));
  const Bytes bytes(64 * kMiB + 1);
  PutRequest request = appending(4);
  if (client.context->config.path == Path::direct || GENERATE(false, true)) request.size = bytes.size();
  CHECK(code_of([&] { client.s3.open_writer(request).write(bytes); }) == "EntityTooLarge");
  CHECK(text_of(client.s3, {"bucket", "k"}) == "head");
}

TEST_CASE("another server is sent neither an append nor a rename") {
  const Scripted client({.path = GENERATE(Path::automatic, Path::gateway)});
  for (int i = 0; i < 3; ++i) client.http->refuse(404, "NoSuchBucket", "Other");
  CHECK(code_of([&] { client.s3.put_object(appending(4), bytes_of("tail")); }) == "NotImplemented");
  CHECK(code_of([&] { client.s3.open_writer(appending(4)).commit(); }) == "NotImplemented");
  CHECK(code_of([&] { client.s3.rename_objects(kRename); }) == "NotImplemented");
  for (const auto& seen : client.http->seen) CHECK(seen.line == "GET /_crowfly/v1/devices");
}

}  // namespace
}  // namespace crowfly::test
