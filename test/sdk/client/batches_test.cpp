// What batches hold, on each path, against the real gateway.

#include "test/sdk/client/batch_rig.h"

namespace crowfly::test {
namespace {

void enable_versioning(const BatchRig& rig) {
  const std::string xml = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>";
  client::Call call = client::Call::on_bucket("PUT", "bucket");
  call.query = {{"versioning", ""}};
  call.body = platform::bytes_of(xml);
  rig.gateway.connect().context->service.call(call);
}

std::vector<std::string> keys_of(const std::vector<ListedObject>& objects) {
  std::vector<std::string> keys;
  keys.reserve(objects.size());
  for (const ListedObject& object : objects) keys.push_back(object.key);
  return keys;
}

void change_next_objects(const BatchRig& rig, const std::function<void(protocol::BatchEntry&)>& change) {
  rig.reader.tap->after_next("batch", [change](HttpReply& reply) {
    auto message = protocol::decode_raw(reply.body);
    const protocol::PackedObjects objects = std::exchange(message.objects, {});
    for (size_t index = 0; index < objects.size(); ++index) {
      protocol::BatchEntry entry = objects[index];
      change(entry);
      message.objects.add(entry);
    }
    reply.body = protocol::encode_raw(std::move(message));
  });
}

TEST_CASE("a batch has its keys in order, as a HEAD describes them, on either path") {
  const Path path = GENERATE(Path::direct, Path::gateway);
  BatchRig rig(path);
  const std::string odd = "a \"b\"\\\x01\n+%2F&<é😀>";
  const std::string large(3 * kMiB + 5, 'x');
  rig.put(odd, "odd");
  rig.put("empty", "");
  rig.put("large", large);
  const std::vector<std::string> keys{"large", "missing", odd, "empty", odd};
  const ObjectBatch batch = rig.s3.open_batch({"bucket", keys});
  REQUIRE(keys_of(batch.objects()) == keys);
  CHECK(rig.asked() == (path == Path::direct ? "1 batch" : "5 other"));

  const uint64_t sent = rig.gateway.payload_bytes();
  CHECK((read(batch, 0) == large));
  CHECK(read(batch, 2) == "odd");
  CHECK(read(batch, 3).empty());
  CHECK(read(batch, 4) == "odd");
  CHECK(rig.gateway.payload_bytes() - sent == (path == Path::direct ? 0 : large.size() + 6));
  for (const size_t index : {0, 2, 3}) {
    const ObjectInfo head = rig.writer.head_object({"bucket", keys[index]});
    const ObjectInfo info = batch.open(index).info();
    const ListedObject listed = batch.object(index);
    CHECK(std::tie(info.size, info.etag, info.last_modified) == std::tie(head.size, head.etag, head.last_modified));
    CHECK(std::tie(listed.size, listed.etag, listed.last_modified) ==
          std::tie(head.size, head.etag, head.last_modified));
    CHECK(info.version_id.empty());
  }
  CHECK(batch.object(1).etag.empty());
  CHECK(code_of([&] { batch.open(1); }) == "NoSuchKey");
  CHECK(error_of([&] { batch.open(5); }).kind() == ErrorKind::invalid_argument);
  CHECK(rig.asked() == (path == Path::direct ? "" : "3 other"));
}

TEST_CASE("a batch that cannot be made says why, on either path") {
  const BatchRig rig(GENERATE(Path::direct, Path::gateway));
  const auto kind_of = [&](const BatchRequest& request) {
    return error_of([&] { rig.s3.open_batch(request); }).kind();
  };
  CHECK(kind_of({"bucket", std::vector<std::string>(1'001, "k")}) == ErrorKind::invalid_argument);
  CHECK(kind_of({"bucket", {"k", ""}}) == ErrorKind::invalid_argument);
  CHECK(kind_of({"", {}}) == ErrorKind::invalid_argument);
  CHECK(kind_of({"bucket", {"k", std::string(1'025, 'k')}}) == ErrorKind::service);
  CHECK(code_of([&] { rig.s3.open_batch({"no-bucket", {"k"}}); }) == "NoSuchBucket");
  CHECK(code_of([&] { rig.s3.list_batch({"no-bucket"}); }) == "NoSuchBucket");
  CHECK(rig.s3.open_batch({"bucket", {}}).objects().empty());

  const ObjectBatch batch = rig.make({"k"});
  std::stop_source stop;
  stop.request_stop();
  CHECK(kind_of({"bucket", {"k"}, stop.get_token()}) == ErrorKind::cancelled);
  CHECK(error_of([&] { batch.open(0, stop.get_token()); }).kind() == ErrorKind::cancelled);
}

TEST_CASE("a listing with layouts has the pages and tokens of one without, on either path") {
  const Path path = GENERATE(Path::direct, Path::gateway);
  BatchRig rig(path);
  for (const char* key : {"a", "d/1", "d/2", "d/3", "d/e/1", "d/e/2", "d/f", "d/g/1", "d/é", "e"}) rig.put(key, key);
  ListRequest request{.bucket = "bucket", .prefix = "d/", .delimiter = "/", .start_after = "d/1", .max_keys = 2};
  int pages = 0;
  do {
    const ListResult plain = rig.writer.list_objects(request);
    const ListedBatch page = rig.s3.list_batch(request);
    CHECK(keys_of(page.batch.objects()) == keys_of(plain.objects));
    CHECK(page.common_prefixes == plain.common_prefixes);
    REQUIRE(page.next_continuation_token == plain.next_continuation_token);
    for (size_t index = 0; index < plain.objects.size(); ++index) {
      CHECK(read(page.batch, index) == plain.objects[index].key);
    }
    request.continuation_token = page.next_continuation_token;
    ++pages;
  } while (!request.continuation_token.empty());
  CHECK(pages == 3);
  CHECK(rig.asked() == (path == Path::direct ? "3 list" : "7 other"));
  CHECK(rig.s3.list_batch({.bucket = "bucket", .max_keys = 0}).batch.objects().empty());
  CHECK(rig.s3.list_batch({.bucket = "bucket", .max_keys = UINT32_MAX}).batch.objects().size() == 10);
}

TEST_CASE("a batch of a versioned bucket keeps to its versions, on either path") {
  const BatchRig rig(GENERATE(Path::direct, Path::gateway));
  rig.put("before", "null's");
  enable_versioning(rig);
  const std::string version = rig.put("k", "first").version_id;
  rig.put("hidden", "behind a marker");
  rig.writer.delete_object({"bucket", "hidden"});
  const ObjectBatch batch = rig.s3.open_batch({"bucket", {"before", "k", "hidden"}});
  CHECK(keys_of(rig.s3.list_batch({"bucket"}).batch.objects()) == std::vector<std::string>{"before", "k"});

  rig.put("k", "second");
  rig.writer.delete_object({"bucket", "before"});
  rig.clock->advance(2h);
  CHECK(batch.open(0).info().version_id == "null");
  CHECK(batch.open(1).info().version_id == version);
  CHECK(read(batch, 0) == "null's");
  CHECK(read(batch, 1) == "first");
  CHECK(code_of([&] { batch.open(2); }) == "NoSuchKey");
}

TEST_CASE("an object that came without a layout is opened by key, and only as it was") {
  BatchRig rig;
  const std::string later_form = "\x03";
  change_next_objects(
      rig, [&](protocol::BatchEntry& entry) { entry.pieces = entry.key == "later" ? later_form : std::string_view(); });
  const ObjectBatch batch = rig.make({"kept", "replaced", "later"});
  rig.put("replaced", "anew");
  CHECK(read(batch, 0) == "kept");
  CHECK(rig.asked() == "1 batch, 1 other");
  CHECK(code_of([&] { batch.open(1); }) == "PreconditionFailed");
  CHECK(error_of([&] { batch.open(2); }).kind() == ErrorKind::no_direct_path);
  CHECK(read(rig.gateway.client(Path::automatic).restore_batch(batch.save()), 2) == "later");
}

TEST_CASE("a reply for other keys, or with a layout that is not the object's, is refused") {
  const BatchRig rig;
  change_next_objects(rig, [](protocol::BatchEntry& entry) { entry.key = "other"; });
  CHECK(error_of([&] { rig.make({"k"}); }).kind() == ErrorKind::protocol);
  change_next_objects(rig, [](protocol::BatchEntry& entry) { ++entry.size; });
  const ObjectBatch batch = rig.make({"k"});
  CHECK(error_of([&] { batch.open(0); }).kind() == ErrorKind::protocol);
}

TEST_CASE("batches work by plain S3 on another server, and where no device can be reached") {
  BatchRig rig(Path::automatic);
  const std::string reason = GENERATE("not_crowfly", "no_fabric");
  const auto spoil = [&reason](HttpReply& reply) {
    auto list = protocol::decode<protocol::DeviceList>(reply.body);
    list.devices.at(0).paths.clear();
    reply.body = protocol::encode(list);
    if (reason == "not_crowfly") reply = {404, {}, "<Error><Code>NoSuchBucket</Code></Error>"};
  };
  rig.reader.tap->after_next("devices", spoil);
  rig.reader.tap->after_next("devices", spoil);
  const ObjectBatch batch = rig.make({"a", "b", "c"});
  CHECK(read(batch, 0) == "a");
  CHECK(fallbacks(rig.s3, reason) > 0);
  rig.asked();
  CHECK(read(batch, 1) == "b");
  CHECK(rig.asked() == "1 other");
  CHECK(read(rig.s3.list_batch({"bucket"}).batch, 2) == "c");
  CHECK(rig.s3.stats().gateway_read_bytes == 3);

  rig.put("c", "C");
  CHECK(code_of([&] { read(batch, 2); }) == "PreconditionFailed");
}

TEST_CASE("a saved batch that is cut short or damaged anywhere is refused") {
  const BatchRig rig;
  const std::string saved = rig.make({"a", "b"}).save();
  const auto kind_of = [&](const std::string& bytes) { return error_of([&] { rig.s3.restore_batch(bytes); }).kind(); };
  for (size_t at = 0; at < saved.size(); ++at) {
    std::string damaged = saved;
    damaged[at] ^= 1;
    REQUIRE(kind_of(damaged) == ErrorKind::invalid_argument);
    REQUIRE(kind_of(saved.substr(0, at)) == ErrorKind::invalid_argument);
  }
  CHECK(kind_of(saved + '\n') == ErrorKind::invalid_argument);
}

TEST_CASE("a batch from another cluster never gives that cluster's bytes") {
  const BatchRig here(GENERATE(Path::direct, Path::gateway));
  const BatchRig there(GENERATE(Path::direct, Path::gateway));
  // Their buckets, rows and blocks have the same numbers.
  there.put("k", "K");
  const ObjectBatch batch = there.s3.restore_batch(here.make({"k"}).save());
  const Error error = error_of([&] { read(batch, 0); });
  if (here.reader.context->config.path == Path::direct && there.reader.context->config.path == Path::direct) {
    CHECK(error.kind() == ErrorKind::expired);
    CHECK_THAT(error.what(), has_text("another cluster"));
  } else {
    CHECK(error.code() == "PreconditionFailed");
  }
}

}  // namespace
}  // namespace crowfly::test
