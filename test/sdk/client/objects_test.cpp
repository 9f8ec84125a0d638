// Calls that must give the same answers on both paths.

#include <future>

#include "test/sdk/client/gateway_process.h"

namespace crowfly::test {
namespace {

Path other(Path path) { return path == Path::direct ? Path::gateway : Path::direct; }

TEST_CASE("objects of every shape come back on both paths, and direct bytes never cross the gateway") {
  const Path path = GENERATE(Path::direct, Path::gateway);
  const GatewayProcess gateway;
  const Client s3 = gateway.client(path);
  const Client second = gateway.client(other(path));
  uint64_t total = 0;
  for (const uint64_t size : {0UL, 1UL, 4096UL, 65'537UL, kMiB, 5 * kMiB + 3, 70 * kMiB + 1}) {
    CAPTURE(size);
    const Bytes bytes = random_bytes(size, size);
    const PutResult put = s3.put_object({"bucket", "k"}, bytes);
    Bytes buffer(size);
    const GetResult got = s3.get_object({"bucket", "k"}, buffer);
    CHECK(same(buffer, bytes));
    CHECK(got.info.etag == put.etag);
    CHECK(got.info.size == size);
    CHECK(put.route.path == path);
    CHECK(got.route.transport == (path == Path::direct ? "tcp" : ""));
    CHECK(holds(second, "k", bytes));
    total += size;
  }
  const Stats stats = s3.stats();
  CHECK((path == Path::direct ? stats.direct_read_bytes : stats.gateway_read_bytes) == total);
  CHECK((path == Path::direct ? stats.direct_write_bytes : stats.gateway_write_bytes) == total);
  CHECK(gateway.payload_bytes() == (path == Path::direct ? total : 2 * total));
}

TEST_CASE("ranges, attributes, conditions and errors are the same on both paths") {
  const Path path = GENERATE(Path::direct, Path::gateway);
  const GatewayProcess gateway;
  const Client s3 = gateway.client(path);
  const Attributes attributes{.content_type = "text/x", .cache_control = "max-age=1", .metadata = {{"Who", "me  too"}}};
  const std::string etag = s3.put_object({"bucket", "k", attributes}, platform::bytes_of("0123456789")).etag;

  const ObjectInfo info = s3.open({"bucket", "k"}).info();
  CHECK(info.attributes.content_type == "text/x");
  CHECK(info.attributes.cache_control == "max-age=1");
  CHECK(info.attributes.metadata.at("who") == "me  too");
  CHECK(info.headers.at("content-length") == "10");
  CHECK(std::chrono::abs(std::chrono::system_clock::now() - info.last_modified) < 10min);

  CHECK(text_of(s3, {"bucket", "k", 3, 4}) == "3456");
  CHECK(text_of(s3, {"bucket", "k", 7}) == "789");
  CHECK(text_of(s3, {"bucket", "k", 9, UINT64_MAX}) == "9");
  CHECK(text_of(s3, {"bucket", "k", 0, {}, {.if_match = etag}}) == "0123456789");
  CHECK(code_of([&] { text_of(s3, {"bucket", "k", 10}); }) == "InvalidRange");
  CHECK(code_of([&] { text_of(s3, {"bucket", "k", 0, 0}); }) == "InvalidArgument");
  CHECK(code_of([&] { text_of(s3, {"bucket", "k", 0, {}, {.if_match = "\"x\""}}); }) == "PreconditionFailed");
  CHECK(code_of([&] { text_of(s3, {"bucket", "k", 0, {}, {.if_none_match = etag}}); }) == "NotModified");
  CHECK(code_of([&] { text_of(s3, {"bucket", "absent"}); }) == "NoSuchKey");
  CHECK(code_of([&] { text_of(s3, {"absent", "k"}); }) == "NoSuchBucket");
  CHECK(code_of([&] { s3.open({"bucket", "absent"}); }) == "NoSuchKey");
  Bytes too_short(9);
  CHECK(code_of([&] { s3.get_object({"bucket", "k"}, too_short); }) == "InvalidArgument");

  CHECK(code_of([&] { s3.put_object({"bucket", "k", {}, {.if_none_match = "*"}}, too_short); }) ==
        "PreconditionFailed");
  CHECK(code_of([&] { s3.put_object({"absent", "k"}, too_short); }) == "NoSuchBucket");
  CHECK(text_of(s3, {"bucket", "k"}) == "0123456789");
}

TEST_CASE("a reader serves random batches of ranges to several threads") {
  const GatewayProcess gateway;
  const Client s3 = gateway.client(GENERATE(Path::direct, Path::gateway));
  const Bytes bytes = random_bytes(9 * kMiB + 77, 1);
  s3.put_object({"bucket", "k"}, bytes);
  const Reader reader = s3.open({"bucket", "k"});

  const auto count_right = [&](uint64_t seed) {
    std::mt19937_64 random(seed);
    std::vector<Bytes> buffers(300);
    std::vector<ReadRange> ranges;
    for (Bytes& buffer : buffers) {
      buffer.resize(random() % (uint64_t{1} << random() % 22));
      ranges.push_back({random() % (bytes.size() - buffer.size() + 1), buffer});
    }
    reader.read_async(ranges).wait();
    return std::ranges::count_if(ranges, [&](const ReadRange& range) {
      return same(range.buffer, std::span(bytes).subspan(range.offset, range.buffer.size()));
    });
  };
  auto first = std::async(std::launch::async, count_right, 1);
  auto second = std::async(std::launch::async, count_right, 2);
  CHECK(first.get() + second.get() == 600);

  Bytes two(2);
  CHECK(code_of([&] { reader.read(bytes.size() - 1, two); }) == "InvalidArgument");
  CHECK(code_of([&] { reader.read(UINT64_MAX, two); }) == "InvalidArgument");
}

TEST_CASE("a writer takes writes of any length, and keeps no buffer after its wait") {
  const GatewayProcess gateway;
  const Client s3 = gateway.client(GENERATE(Path::direct, Path::gateway, Path::automatic));
  const Bytes bytes = random_bytes(75 * kMiB + 5, 2);
  std::mt19937_64 random(3);
  Writer writer = s3.open_writer({"bucket", "k"});
  std::deque<std::pair<Bytes, Pending>> writes;
  for (size_t at = 0; at < bytes.size();) {
    const size_t count = std::min<size_t>(bytes.size() - at, random() % (uint64_t{1} << (14 + random() % 10)));
    auto& [buffer, pending] = writes.emplace_back(Bytes(&bytes[at], &bytes[at] + count), Pending());
    pending = writer.write_async(buffer);
    at += count;
    for (; writes.size() > random() % 8; writes.pop_front()) {
      writes.front().second.wait();
      std::memset(writes.front().first.data(), 0, writes.front().first.size());
    }
  }
  CHECK(code_of([&] { s3.head_object({"bucket", "k"}); }) == "NotFound");
  CHECK(writer.commit().bytes == bytes.size());
  for (auto& write : writes) write.second.wait();
  CHECK(holds(gateway.client(Path::gateway), "k", bytes));
  CHECK(code_of([&] { writer.commit(); }) == "InvalidArgument");
}

TEST_CASE("a multipart upload takes parts from both paths") {
  const GatewayProcess gateway;
  const Client direct = gateway.client(Path::direct);
  const Client plain = gateway.client(Path::gateway);
  const Bytes bytes = random_bytes(10 * kMiB + 9, 4);
  const std::span all(bytes);
  const MultipartUpload upload = direct.create_multipart_upload({"bucket", "k", {.content_type = "a/b"}});
  const std::vector<Part> parts{direct.upload_part({upload, 1}, all.first(5 * kMiB + 1)),
                                plain.upload_part({upload, 2}, all.subspan(5 * kMiB + 1, 5 * kMiB)),
                                direct.upload_part({upload, 3}, all.last(8))};
  CHECK_THAT(direct.complete_multipart_upload({upload, parts}).etag, has_text("-3"));
  CHECK(holds(direct, "k", bytes));
  CHECK(holds(plain, "k", bytes));
  CHECK(direct.layout({"bucket", "k"}).extents.back().object_offset == 10 * kMiB + 1);

  const MultipartUpload given_up = direct.create_multipart_upload({"bucket", "k"});
  direct.abort_multipart_upload(given_up);
  CHECK(code_of([&] { direct.upload_part({given_up, 1}, all); }) == "NoSuchUpload");
}

TEST_CASE("awkward keys are stored, listed, copied and deleted as they are") {
  const GatewayProcess gateway;
  const Client s3 = gateway.client(Path::direct);
  const std::vector<std::string> keys{"\x01", "\r\n",     " ",       "%41+ &<>\"'", "../up",
                                      "/",    "a//b/./c", "a?b=c#d", "é\uFFFF"};
  for (const std::string& key : keys) {
    s3.put_object({"bucket", key}, platform::bytes_of(key));
    s3.copy_object({"bucket", key, "bucket", "copy"});
    CHECK(text_of(s3, {"bucket", "copy"}) == key);
  }
  s3.delete_object({"bucket", "copy"});
  std::vector<std::string> listed;
  ListRequest request{.bucket = "bucket", .max_keys = 2};
  do {
    const ListResult page = s3.list_objects(request);
    for (const ListedObject& object : page.objects) listed.push_back(object.key);
    request.continuation_token = page.next_continuation_token;
  } while (!request.continuation_token.empty());
  CHECK(listed == keys);
  CHECK(s3.list_objects({"bucket", "a", "/"}).common_prefixes == std::vector<std::string>{"a/"});

  for (int i = 0; i < 1500; ++i) listed.insert(listed.begin(), "absent" + std::to_string(i));
  CHECK(s3.delete_objects({"bucket", listed}).failures.empty());
  CHECK(s3.list_buckets().at(0).name == "bucket");
  s3.delete_bucket({"bucket"});
  CHECK(s3.list_buckets().empty());
}

}  // namespace
}  // namespace crowfly::test
