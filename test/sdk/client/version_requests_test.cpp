// What the client asks of a scripted server about versions, and what it makes of wrong answers.

#include "sdk/client/s3/fields.h"
#include "test/sdk/client/driven.h"

namespace crowfly::test {
namespace {

const Config kPlain{.path = Path::gateway};

HttpReply whole(const std::string& body, const std::string& version_id) {
  return {200, {{"etag", "\"e\""}, {"content-length", "5"}, {"x-amz-version-id", version_id}}, body};
}

HttpReply rest(const std::string& version_id) {
  return {206, {{"etag", "\"e\""}, {"content-range", "bytes 2-4/5"}, {"x-amz-version-id", version_id}}, "cde"};
}

TEST_CASE("a download by key resumes on the version that it began with") {
  const std::string id = GENERATE("v1", "null");
  Scripted rig(kPlain);
  rig.http->cut_short(whole("ab", id));
  rig.http->reply(rest(id));
  CHECK(text_of(rig.s3, {"b", "k"}) == "abcde");
  CHECK(rig.http->seen.at(0).line == "GET /b/k");
  CHECK(rig.http->seen.at(1).line == "GET /b/k?versionId=" + id);
  CHECK(rig.http->seen.at(1).headers.at("if-match") == "\"e\"");
}

TEST_CASE("the rest of a download is not taken from another version with the same ETag") {
  Scripted rig(kPlain);
  rig.http->cut_short(whole("ab", "v1"));
  rig.http->reply(rest("v2"));
  CHECK(error_of([&] { text_of(rig.s3, {"b", "k"}); }).kind() == ErrorKind::protocol);
}

TEST_CASE("a server that ignores the version id gives nothing") {
  Scripted rig(kPlain);
  const std::string replied = GENERATE("", "v2");
  rig.http->reply(whole("abcde", replied));
  rig.http->reply(whole("", replied));
  const Sink sink = [](std::span<const std::byte>) { FAIL("bytes were delivered"); };
  CHECK(error_of([&] { rig.s3.get_object({.bucket = "b", .key = "k", .version_id = "v1"}, sink); }).kind() ==
        ErrorKind::protocol);
  CHECK(error_of([&] { rig.s3.open({.bucket = "b", .key = "k", .version_id = "v1"}); }).kind() == ErrorKind::protocol);
}

TEST_CASE("a key that may not read by version id still resumes, but only a read that named none") {
  Scripted rig(kPlain);
  rig.http->cut_short(whole("ab", "v1"));
  rig.http->refuse(403, "AccessDenied");
  rig.http->reply(rest("v1"));
  CHECK(text_of(rig.s3, {"b", "k"}) == "abcde");
  CHECK(rig.http->seen.back().line == "GET /b/k");
  CHECK(rig.http->seen.back().headers.at("if-match") == "\"e\"");

  rig.http->refuse(403, "AccessDenied");
  CHECK(code_of([&] { text_of(rig.s3, {.bucket = "b", .key = "k", .version_id = "v1"}); }) == "AccessDenied");
}

TEST_CASE("a copy in parts takes the bytes and tags of one version") {
  Scripted rig(kPlain);
  rig.http->reply({200,
                   {{"etag", "\"e\""},
                    {"content-length", std::to_string(6ULL << 30)},
                    {"x-amz-version-id", "v+1"},
                    {"x-amz-tagging-count", "1"}}});
  rig.http->refuse(400, "InvalidRequest");
  rig.http->reply({200, {}, "<Tagging><TagSet><Tag><Key>a b</Key><Value>c+d</Value></Tag></TagSet></Tagging>"});
  rig.http->reply({200, {}, "<InitiateMultipartUploadResult><UploadId>u</UploadId></InitiateMultipartUploadResult>"});
  for (int part = 0; part < 6; ++part) rig.http->reply({200, {}, "<CopyPartResult><ETag>p</ETag></CopyPartResult>"});
  rig.http->reply({200, {{"x-amz-version-id", "v2"}}, "<CompleteMultipartUploadResult/>"});

  const CopyResult result = rig.s3.copy_object(
      {.source_bucket = "b", .source_key = "k?", .bucket = "b", .key = "copy", .lock = {.legal_hold = true}});
  CHECK(result.version_id == "v2");
  CHECK(result.source_version_id == "v+1");
  const auto& seen = rig.http->seen;
  CHECK(seen.at(2).line == "GET /b/k%3F?tagging=&versionId=v%2B1");
  CHECK(seen.at(3).headers.at("x-amz-tagging") == "a%20b=c%2Bd");
  CHECK(seen.at(3).headers.at("x-amz-object-lock-legal-hold") == "ON");
  CHECK(seen.at(9).headers.at("x-amz-copy-source") == "/b/k%3F?versionId=v%2B1");
}

TEST_CASE("a retention's date is read to the millisecond, and a far one never as the past") {
  Scripted rig(kPlain);
  const auto read = [&rig](const std::string& date) {
    rig.http->reply({200,
                     {{"content-length", "0"},
                      {"x-amz-object-lock-mode", "COMPLIANCE"},
                      {"x-amz-object-lock-retain-until-date", date}}});
    return rig.s3.head_object({"b", "k"}).lock.retain_until;
  };
  CHECK(read("2033-05-18T03:33:20Z") == Time(2'000'000'000s));
  CHECK(read("2033-05-18T03:33:20.007Z") == Time(2'000'000'000'007ms));
  CHECK(read("9999-01-01T00:00:00.000Z") == Time::max());
  CHECK(read("2033-05-18T03:33:20.007") == Time(2'000'000'000'007ms));
  CHECK(read("tomorrow") == Time::max());
}

TEST_CASE("another server's dates are read whatever follows their seconds, and a bad one is the epoch") {
  for (const std::string end : {"", "Z", " GMT", " UTC", "+0000", ".123456+00:00"}) {
    CAPTURE(end);
    CHECK(client::parse_iso_time("2033-05-18T03:33:20" + end) == Time(2'000'000'000s));
    CHECK(client::parse_http_time("Wed, 18 May 2033 03:33:20" + end) == Time(2'000'000'000s));
  }
  CHECK(client::parse_http_time("Sunday, 8 May 2033 3:33:20 GMT") == Time(2'000'000'000s - 240h));
  for (const char* bad : {"", "0", "12:00", "0001-01-01T00:00:00Z", "Mon, 01 Jan 0001 00:00:00 GMT",
                          "9999-01-01T00:00:00Z", "Fri, 01 Jan 9999 00:00:00 GMT"}) {
    CAPTURE(bad);
    CHECK(client::parse_iso_time(bad) == Time());
    CHECK(client::parse_http_time(bad) == Time());
  }
}

TEST_CASE("half a retention is refused before anything is sent") {
  const Scripted rig;
  const ObjectLock half = GENERATE(ObjectLock{.mode = LockMode::compliance}, ObjectLock{.retain_until = Time(1s)});
  CHECK(error_of([&] { rig.s3.open_writer({.bucket = "b", .key = "k", .lock = half}); }).kind() ==
        ErrorKind::invalid_argument);
  CHECK(error_of([&] { rig.s3.put_object_retention({"b", "k", "", half.mode, half.retain_until}); }).kind() ==
        ErrorKind::invalid_argument);
}

TEST_CASE("a listing of versions that goes round in a circle is an error") {
  Scripted rig;
  rig.http->reply({200,
                   {},
                   "<ListVersionsResult><IsTruncated>true</IsTruncated><NextKeyMarker>k</NextKeyMarker>"
                   "<NextVersionIdMarker>v</NextVersionIdMarker></ListVersionsResult>"});
  const ListVersionsRequest request{.bucket = "b", .key_marker = "k", .version_id_marker = "v"};
  CHECK(error_of([&] { rig.s3.list_object_versions(request); }).kind() == ErrorKind::protocol);
}

}  // namespace
}  // namespace crowfly::test
