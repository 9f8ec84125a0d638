#include "test/sdk/client/driven.h"

namespace crowfly::test {
namespace {

HttpReply plain_object() { return {200, {{"etag", "\"e\""}, {"content-length", "5"}}, "hello"}; }
HttpReply no_devices() { return {200, {{"server", "Crowfly"}}, protocol::encode(protocol::DeviceList{})}; }

TEST_CASE("another server is probed once a minute, and each fallback is counted but logged once") {
  Scripted rig;
  rig.http->refuse(400, "InvalidBucketName", "Other");
  for (int i = 0; i < 3; ++i) {
    rig.http->reply(plain_object());
    CHECK(text_of(rig.s3, {"b", "k"}) == "hello");
  }
  CHECK(rig.http->seen.size() == 4);

  rig.clock->advance(1min);
  rig.http->refuse(400, "InvalidBucketName", "Other");
  rig.http->reply(plain_object());
  CHECK(text_of(rig.s3, {"b", "k"}) == "hello");
  CHECK(rig.http->seen.at(4).line == "GET /_crowfly/v1/devices");
  CHECK(fallbacks(rig.s3, "not_crowfly") == 4);
  CHECK(rig.s3.stats().gateway_read_bytes == 20);
  REQUIRE(rig.warnings.size() == 1);
  CHECK_THAT(rig.warnings[0], has_text("not_crowfly"));
}

TEST_CASE("a key that may not write directly still tries to read directly") {
  Scripted rig({.min_direct_write_bytes = 0});
  rig.http->reply(no_devices());
  rig.http->refuse(403, "AccessDenied");
  rig.http->reply({200});
  CHECK(rig.s3.put_object({"b", "k"}, platform::bytes_of("x")).route.path == Path::gateway);
  CHECK(fallbacks(rig.s3, "no_permission") == 1);
  CHECK_FALSE(rig.context->fallbacks.try_direct(client::Direction::write));
  CHECK(rig.context->fallbacks.try_direct(client::Direction::read));
}

TEST_CASE("a wrong signature is an error, not a reason to fall back") {
  Scripted rig;
  rig.http->refuse(403, "SignatureDoesNotMatch");
  CHECK(code_of([&] { text_of(rig.s3, {"b", "k"}); }) == "SignatureDoesNotMatch");
  CHECK(rig.s3.stats().fallbacks.empty());
}

TEST_CASE("a layout that is declined, or of a later release, sends only that object by plain S3") {
  Scripted rig;
  rig.http->reply(no_devices());
  SECTION("declined") { rig.http->reply({200, {{"x-crowfly-declined", "too large"}}}); }
  SECTION("later") { rig.http->reply({200, {{"x-crowfly-layout", R"({"version": 2})"}}}); }
  rig.http->reply(plain_object());
  CHECK(text_of(rig.s3, {"b", "k"}) == "hello");
  CHECK(fallbacks(rig.s3, "declined") == 1);
  CHECK(rig.context->fallbacks.try_direct(client::Direction::read));
}

TEST_CASE("with path direct, plain S3 is an error") {
  Scripted rig({.path = Path::direct});
  rig.http->refuse(404, "NoSuchBucket", "Other");
  SECTION("get") {
    CHECK(code_of([&] { text_of(rig.s3, {"b", "k"}); }) == "NoDirectPath");
  }
  SECTION("open") {
    CHECK(code_of([&] { rig.s3.open({"b", "k"}); }) == "NoDirectPath");
  }
  SECTION("put") {
    CHECK(code_of([&] { rig.s3.put_object({"b", "k"}, platform::bytes_of("x")); }) == "NoDirectPath");
  }
  SECTION("stream") {
    CHECK(code_of([&] { rig.s3.open_writer({"b", "k"}).commit(); }) == "NoDirectPath");
  }
  CHECK(rig.http->seen.size() == 1);
}

TEST_CASE("a small put, and any call with path gateway, is plain S3 and no fallback") {
  Scripted automatic;
  automatic.http->reply({200});
  automatic.s3.put_object({"b", "k"}, platform::bytes_of("x"));
  CHECK(automatic.s3.stats().fallbacks.empty());

  Scripted plain({.path = Path::gateway});
  plain.http->reply(plain_object());
  CHECK(text_of(plain.s3, {"b", "k"}) == "hello");
  CHECK(plain.s3.stats().fallbacks.empty());
}

}  // namespace
}  // namespace crowfly::test
