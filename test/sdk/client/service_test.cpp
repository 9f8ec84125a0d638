#include "sdk/client/sidecar/sidecar_cache.h"
#include "test/sdk/client/driven.h"

namespace crowfly::test {
namespace {

using Stage = HttpFailure::Stage;

constexpr const char* kDigitsCrc32c = "4waSgw==";  // Of "123456789": the standard check value, 0xE3069283.

struct Plain : Scripted {
  explicit Plain(Config config = {.path = Path::gateway}) : Scripted(std::move(config)) {}
  void put(const Conditions& conditions = {}) {
    s3.put_object({"b", "k", {}, conditions}, platform::bytes_of("123456789"));
  }
};

TEST_CASE("passing failures are retried, with growing pauses, a bounded number of times") {
  Plain rig;
  const layout::Instant start = rig.clock->now();
  for (int i = 0; i < 5; ++i) rig.http->refuse(503, "SlowDown");
  const Error error = error_of([&] { rig.put(); });
  CHECK(error.kind() == ErrorKind::service);
  CHECK(error.code() == "SlowDown");
  CHECK(error.http_status() == 503);
  CHECK(rig.s3.stats().retries == 4);
  CHECK(rig.clock->now() - start >= 750ms);
  CHECK(rig.clock->now() - start <= 1500ms);
}

TEST_CASE("a refusal, or a certificate that is not trusted, is not retried") {
  Plain rig;
  SECTION("refusal") { rig.http->refuse(507, "InsufficientStorage"); }
  SECTION("certificate") { rig.http->fail(Stage::untrusted); }
  CHECK_THROWS_AS(rig.put(), Error);
  CHECK(rig.http->seen.size() == 1);
}

TEST_CASE("a change whose answer was lost has an unknown outcome, unless a retry succeeds") {
  Plain rig({.path = Path::gateway, .max_attempts = 2});
  SECTION("never sent") {
    rig.http->fail(Stage::unsent);
    rig.http->fail(Stage::unsent);
    CHECK(error_of([&] { rig.put(); }).kind() == ErrorKind::network);
  }
  SECTION("sent once") {
    rig.http->fail(Stage::sent);
    rig.http->fail(Stage::unsent);
    CHECK(error_of([&] { rig.put(); }).kind() == ErrorKind::outcome_unknown);
  }
  SECTION("the retry's condition fails, perhaps on the first attempt's object") {
    rig.http->fail(Stage::sent);
    rig.http->refuse(412, "PreconditionFailed");
    CHECK(error_of([&] { rig.put({.if_none_match = "*"}); }).kind() == ErrorKind::outcome_unknown);
  }
  SECTION("the retry succeeds") {
    rig.http->fail(Stage::sent);
    rig.http->reply({200});
    rig.put();
    CHECK(rig.http->seen.at(1).headers.at("x-amz-checksum-crc32c") == kDigitsCrc32c);
  }
}

TEST_CASE("pool keys are opened with the secret of the attempt that got them") {
  int fetches = 0;
  Config config;
  config.credentials_provider = [&fetches] { return Credentials{"key", "secret " + std::to_string(++fetches)}; };
  Plain rig(config);
  const auto fetch_sealed_for = [&](int fetch) {
    const protocol::PoolKeyList list{.pools = {{{layout::DeviceId{1}}, "current", {"current"}}}};
    const auto sealed = protocol::SealedPoolKeys::of(list, "secret " + std::to_string(fetch));
    rig.http->refuse(503, "SlowDown");
    rig.http->reply({200, {{"server", "Crowfly"}}, protocol::encode(sealed)});
    return client::fetch_pool_keys(rig.context->service, {});
  };
  CHECK(fetch_sealed_for(fetches + 2).pools.at(0).current == "current");
  CHECK(error_of([&] { fetch_sealed_for(fetches + 1); }).kind() == ErrorKind::protocol);
}

TEST_CASE("a copy that fails after its 200 is no success") {
  Plain rig({.max_attempts = 1});
  rig.http->reply({200, {{"content-length", "1"}}});
  rig.http->refuse(200, "InternalError");
  CHECK(code_of([&] { rig.s3.copy_object({"b", "from", "b", "to"}); }) == "OutcomeUnknown");
}

TEST_CASE("a copy of over 5 GiB goes in parts of one version") {
  Plain rig;
  rig.http->reply({200,
                   {{"etag", "\"v\""},
                    {"content-length", "5368709121"},
                    {"x-amz-meta-a", "1"},
                    {"x-amz-server-side-encryption", "aws:kms"},
                    {"x-crowfly-origin", "o"}}});
  rig.http->refuse(400, "InvalidRequest");
  rig.http->reply({200, {}, "<InitiateMultipartUploadResult><UploadId>u</UploadId></InitiateMultipartUploadResult>"});
  for (int i = 0; i < 6; ++i) rig.http->reply({200, {}, "<CopyPartResult><ETag>p</ETag></CopyPartResult>"});
  rig.http->reply({200, {}, "<CompleteMultipartUploadResult><ETag>w</ETag></CompleteMultipartUploadResult>"});
  CHECK(rig.s3.copy_object({"b", "from", "b", "to"}).etag == "w");
  CHECK(rig.http->seen.at(2).headers.at("x-amz-meta-a") == "1");
  CHECK(rig.http->seen.at(2).headers.at("x-amz-server-side-encryption") == "AES256");
  CHECK(!rig.http->seen.at(2).headers.contains("x-crowfly-origin"));
  const client::Headers& last_part = rig.http->seen.at(8).headers;
  CHECK(last_part.at("x-amz-copy-source-range") == "bytes=5368709120-5368709120");
  CHECK(last_part.at("x-amz-copy-source-if-match") == "\"v\"");
}

TEST_CASE("a download that breaks off goes on from there, on the same version, and is checked whole") {
  Plain rig;
  rig.http->cut_short(
      {200, {{"etag", "\"v\""}, {"content-length", "9"}, {"x-amz-checksum-crc32c", kDigitsCrc32c}}, "1234"});
  HttpReply rest{206, {{"etag", "\"v\""}, {"content-range", "bytes 4-8/9"}}, "56789"};
  std::string expected = "ProtocolError";
  SECTION("the rest") { expected = "NothingThrown"; }
  SECTION("damaged") {
    rest.body = "5678X";
    expected = "Corrupt";
  }
  SECTION("another version") { rest.headers["etag"] = "\"w\""; }
  SECTION("another range") { rest.headers["content-range"] = "bytes 3-7/9"; }
  SECTION("from the start") { rest = {200, {{"etag", "\"v\""}, {"content-length", "9"}}, "123456789"}; }
  SECTION("too much") { rest.body += '0'; }
  SECTION("too little") { rest.body.pop_back(); }
  rig.http->reply(rest);
  std::string text;
  CHECK(code_of([&] { text = text_of(rig.s3, {"b", "k"}); }) == expected);
  CHECK(text == (expected == "NothingThrown" ? "123456789" : ""));
  CHECK(rig.http->seen.at(1).headers.at("range") == "bytes=4-8");
  CHECK(rig.http->seen.at(1).headers.at("if-match") == "\"v\"");
}

TEST_CASE("a checksum of parts' checksums is not taken for the object's") {
  Plain rig;
  rig.http->reply({200, {{"etag", "\"v-2\""}, {"content-length", "1"}, {"x-amz-checksum-crc32c", kDigitsCrc32c}}, "x"});
  CHECK(text_of(rig.s3, {"b", "k"}) == "x");
}

TEST_CASE("what would address something else, or add a header, is refused before anything is sent") {
  Plain rig;
  CHECK(code_of([&] { rig.s3.delete_object({"b", ""}); }) == "InvalidArgument");
  CHECK(code_of([&] { rig.s3.delete_bucket({"b/k"}); }) == "InvalidArgument");
  CHECK(code_of([&] { rig.s3.abort_multipart_upload({"b", "k", ""}); }) == "InvalidArgument");
  CHECK(code_of([&] { rig.s3.upload_part({{"b", "k", ""}, 1}, {}); }) == "InvalidArgument");
  CHECK(code_of([&] { rig.s3.open_writer({"b", "k", {.content_type = "a\r\nb: c"}}); }) == "InvalidArgument");
  CHECK(code_of([&] { rig.s3.open_writer({"b", "k", {.metadata = {{"a: b", "c"}}}}); }) == "InvalidArgument");
  CHECK(code_of([&] { rig.s3.head_object({"b", "k", {.if_match = "a\n"}}); }) == "InvalidArgument");
  CHECK(rig.http->seen.empty());
}

TEST_CASE("the credentials callback is asked for each request") {
  int calls = 0;
  Plain rig({.credentials_provider = [&calls] { return Credentials{"key" + std::to_string(++calls), "s", "token"}; }});
  for (const char* key : {"Credential=key1/", "Credential=key2/"}) {
    rig.http->reply({204});
    rig.s3.delete_object({"b", "k"});
    CHECK_THAT(rig.http->seen.back().headers.at("authorization"), has_text(key) && has_text("x-amz-security-token"));
  }
}

TEST_CASE("a listing that would never end is an error") {
  Plain rig;
  rig.http->reply({200, {}, "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>"});
  CHECK(code_of([&] { rig.s3.list_objects({"b"}); }) == "ProtocolError");
}

}  // namespace
}  // namespace crowfly::test
