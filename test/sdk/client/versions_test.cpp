// Versions, tags and locks, against the real gateway.

#include "sdk/client/s3/fields.h"
#include "test/sdk/client/gateway_process.h"

namespace crowfly::test {
namespace {

void configure(const GatewayProcess& gateway, const char* subresource, const std::string& xml) {
  client::Call call = client::Call::on_bucket("PUT", "bucket");
  call.query = {{subresource, ""}};
  call.body = platform::bytes_of(xml);
  client::add_checksum(call.headers, layout::Algorithm::md5, call.body);
  gateway.connect().context->service.call(call);
}

void set_versioning(const GatewayProcess& gateway, const std::string& status = "Enabled") {
  configure(gateway, "versioning",
            "<VersioningConfiguration><Status>" + status + "</Status></VersioningConfiguration>");
}

void enable_lock(const GatewayProcess& gateway) {
  set_versioning(gateway);
  configure(gateway, "object-lock",
            "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled></ObjectLockConfiguration>");
}

std::string put(const Client& s3, std::string_view text) {
  return s3.put_object({"bucket", "k"}, platform::bytes_of(text)).version_id;
}

ObjectRequest version(const std::string& id) { return {.bucket = "bucket", .key = "k", .version_id = id}; }

std::string get(const Client& s3, const std::string& id = {}) {
  return text_of(s3, {.bucket = "bucket", .key = "k", .version_id = id});
}

std::string all_of(const Reader& reader) {
  Bytes bytes(reader.info().size);
  reader.read(0, bytes);
  return std::string(platform::chars_of(bytes));
}

TEST_CASE("a client reads its own changes to versions, on either path and at either consistency") {
  const Path path = GENERATE(Path::direct, Path::gateway);
  const Consistency consistency = GENERATE(Consistency::strong, Consistency::cached);
  const GatewayProcess gateway;
  const Client s3 = gateway.connect({.path = path, .consistency = consistency}).s3;
  CHECK(put(s3, "before").empty());
  CHECK(get(s3, "null") == "before");
  set_versioning(gateway);
  const std::string first = put(s3, "first");
  const std::string second = put(s3, "second");
  for (int round = 0; round < 2; ++round) {
    CHECK(get(s3, first) == "first");
    CHECK(get(s3) == "second");
    CHECK(get(s3, "null") == "before");
  }

  const DeleteResult marker = s3.delete_object({"bucket", "k"}, {});
  CHECK(marker.delete_marker);
  CHECK(code_of([&] { get(s3); }) == "NoSuchKey");
  CHECK(code_of([&] { get(s3, marker.version_id); }) == "MethodNotAllowed");
  CHECK(code_of([&] { s3.open(version(marker.version_id)); }) == "MethodNotAllowed");
  CHECK(s3.delete_object(version(marker.version_id), {}).delete_marker);
  CHECK(get(s3, second) == "second");
  CHECK(get(s3) == "second");
  CHECK(s3.delete_objects({.bucket = "bucket", .objects = {{"k", second}}}).deleted.at(0).version_id == second);
  CHECK(code_of([&] { s3.open(version(second)); }) == "NoSuchVersion");
  CHECK(get(s3) == "first");

  set_versioning(gateway, "Suspended");
  CHECK(get(s3, "null") == "before");
  put(s3, "after");
  CHECK(get(s3, "null") == "after");
}

TEST_CASE("a reader opened by key keeps its version through later ones") {
  const Path path = GENERATE(Path::direct, Path::gateway);
  const GatewayProcess gateway;
  set_versioning(gateway);
  const Client s3 = gateway.client(path);
  const std::string id = put(s3, "first");
  const Reader reader = s3.open({"bucket", "k"});
  CHECK(reader.info().version_id == id);
  put(s3, "other");
  CHECK(all_of(reader) == "first");
  s3.delete_object({"bucket", "k"});
  CHECK(all_of(reader) == "first");
}

TEST_CASE("a plain reader fails once its version is gone, though another has its ETag or its id") {
  const GatewayProcess gateway;
  set_versioning(gateway);
  const Client s3 = gateway.client(Path::gateway);
  const std::string id = put(s3, "same");
  const Reader reader = s3.open({"bucket", "k"});
  put(s3, "same");
  s3.delete_object(version(id));
  CHECK(code_of([&] { all_of(reader); }) == "NoSuchVersion");

  set_versioning(gateway, "Suspended");
  put(s3, "one");
  const Reader of_null = s3.open(version("null"));
  put(s3, "two");
  CHECK(code_of([&] { all_of(of_null); }) == "PreconditionFailed");
}

TEST_CASE("cached reads follow another client's versions within a lease, and an old version outlasts many") {
  const GatewayProcess gateway;
  set_versioning(gateway);
  const Client other = gateway.client(Path::gateway);
  const auto clock = std::make_shared<DrivenClock>();
  const Client s3 =
      gateway.connect({.path = Path::direct, .consistency = Consistency::cached}, {nullptr, clock, false}).s3;
  const std::string first = put(other, "first");
  const Reader reader = s3.open({"bucket", "k"});
  const std::string second = put(other, "second");
  CHECK(get(s3) == "first");
  CHECK(get(s3, second) == "second");
  for (int lease = 0; lease < 3; ++lease) {
    clock->advance(31s);
    CHECK(get(s3) == "second");
    CHECK(get(s3, first) == "first");
    CHECK(all_of(reader) == "first");
  }

  other.delete_object(version(second));
  other.put_object_tagging({"bucket", "k", first, {{"a", "b"}}});
  clock->advance(31s);
  CHECK(code_of([&] { get(s3, second); }) == "NoSuchVersion");
  CHECK(get(s3) == "first");
  CHECK(s3.open(version(first)).info().tag_count == 1);
}

TEST_CASE("a cached layout that still stands is given with its object's present tags and lock") {
  const GatewayProcess gateway;
  enable_lock(gateway);
  const Client other = gateway.client(Path::gateway);
  const Client s3 = gateway.client(Path::direct);
  put(other, "text");
  CHECK(get(s3) == "text");
  CHECK(get(s3) == "text");
  CHECK(s3.stats().layouts_reused == 1);
  other.put_object_tagging({.bucket = "bucket", .key = "k", .tags = {{"a", "b"}}});
  other.put_object_legal_hold({"bucket", "k"});
  const Reader reader = s3.open({"bucket", "k"});
  CHECK(reader.info().tag_count == 1);
  CHECK(reader.info().lock.legal_hold);
  CHECK(all_of(reader) == "text");
}

TEST_CASE("every way to write stores its tags and lock, and names its version") {
  const Path path = GENERATE(Path::direct, Path::gateway);
  const uint64_t size = GENERATE(uint64_t{3}, 11 * kMiB);
  const GatewayProcess gateway;
  enable_lock(gateway);
  const Tapped tapped = gateway.connect({.path = path, .part_bytes = 5 * kMiB});
  tapped.context->max_blob_bytes = 6 * kMiB;
  const Client& s3 = tapped.s3;
  const Time until = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now() + 1h);
  const Tags tags{{"a b", "c+d=é"}, {"empty", ""}};
  Writer writer = s3.open_writer(
      {.bucket = "bucket", .key = "k", .size = size, .tags = tags, .lock = {LockMode::governance, until, true}});
  writer.write(random_bytes(size, 1));
  const std::string id = writer.commit().version_id;

  const ObjectInfo info = s3.open({"bucket", "k"}).info();
  CHECK_FALSE(id.empty());
  CHECK(info.version_id == id);
  CHECK(info.lock.mode == LockMode::governance);
  CHECK(info.lock.retain_until == until);
  CHECK(s3.get_object_tagging({"bucket", "k", id}) == tags);

  CHECK(code_of([&] { s3.delete_object(version(id), {.bypass_governance = true}); }) == "AccessDenied");
  s3.put_object_legal_hold({"bucket", "k", id, false});
  CHECK(code_of([&] { s3.delete_object(version(id)); }) == "AccessDenied");
  CHECK(s3.delete_object(version(id), {.bypass_governance = true}).version_id == id);
  CHECK(s3.list_object_versions({"bucket"}).versions.empty());
}

TEST_CASE("a commit whose reply is lost makes one version") {
  const GatewayProcess gateway;
  set_versioning(gateway);
  const Tapped tapped = gateway.connect({.path = Path::direct});
  tapped.tap->lose_next_reply("commit");
  const std::string id = put(tapped.s3, "once");
  CHECK(tapped.tap->count("commit") == 2);
  const ListVersionsResult listed = tapped.s3.list_object_versions({"bucket"});
  REQUIRE(listed.versions.size() == 1);
  CHECK(listed.versions[0].version_id == id);
}

}  // namespace
}  // namespace crowfly::test
