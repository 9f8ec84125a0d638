// Reading many objects of a batch in one call.

#include <fstream>

#include "test/sdk/client/batch_rig.h"

namespace crowfly::test {
namespace {

using Texts = std::vector<std::string>;

TEST_CASE("objects of any size are read together, in any order and more than once, on either path") {
  const Path path = GENERATE(Path::direct, Path::gateway);
  BatchRig rig(path);
  Texts keys;
  Texts contents;
  std::vector<size_t> order;
  for (const size_t size : {0, 1, 4095, 4096, 65'537, 3 << 20}) {
    keys.push_back(std::to_string(size));
    contents.emplace_back(platform::chars_of(random_bytes(size, size)));
    rig.put(keys.back(), contents.back());
  }
  Texts expected;
  for (size_t turn = 0; turn < 100; ++turn) {
    order.push_back(turn == 50 ? 5 : turn * 3 % 5);
    expected.push_back(contents[order.back()]);
  }
  const ObjectBatch batch = rig.s3.open_batch({"bucket", keys});
  CHECK((read_together(batch, order) == expected));
  CHECK(read_together(batch, {0}) == Texts{""});
  CHECK(read_together(batch, {}).empty());
  if (path == Path::gateway) return;
  CHECK(rig.asked() == "1 batch");
  CHECK(rig.s3.stats().direct_read_bytes == 20 * (1 + 4095 + 4096 + 65'537) + (3 << 20));
}

TEST_CASE("a read together that cannot be made says why") {
  const BatchRig rig(GENERATE(Path::direct, Path::gateway));
  rig.put("four", "1234");
  const ObjectBatch batch = rig.s3.open_batch({"bucket", {"four", "missing"}});
  Bytes buffer(5);
  const auto error_for = [&](size_t index, size_t bytes, const std::stop_token& stop = {}) {
    const ObjectRead one{index, std::span(buffer).first(bytes)};
    return error_of([&] { batch.read_async({&one, 1}, stop).wait(); });
  };
  CHECK(error_for(0, 5).what() == std::string("s3://bucket/four: it has 4 bytes, but its buffer has 5"));
  CHECK(error_for(0, 3).kind() == ErrorKind::invalid_argument);
  CHECK(error_for(1, 4).code() == "NoSuchKey");
  CHECK(error_for(2, 4).kind() == ErrorKind::invalid_argument);
  std::stop_source stop;
  stop.request_stop();
  CHECK(error_for(0, 4, stop.get_token()).kind() == ErrorKind::cancelled);
}

TEST_CASE("objects that arrive after their lease ran out are given only once it is renewed") {
  BatchRig rig(Path::direct, "600s");
  const ObjectBatch batch = rig.make({"kept", "gone"});
  rig.writer.delete_object({"bucket", "gone"});
  CHECK(read_together(batch, {0, 1}) == Texts{"kept", "gone"});
  CHECK(rig.asked() == "1 batch");

  Bytes buffer(8);
  const std::vector<ObjectRead> reads{{0, std::span(buffer).first(4)}, {1, std::span(buffer).last(4)}};
  rig.gateway.process().freeze();
  Pending pending = batch.read_async(reads);
  rig.clock->advance(1h);
  rig.gateway.process().thaw();
  pending.wait();
  CHECK(platform::chars_of(buffer) == "keptgone");
  CHECK(rig.asked() == "1 renew, 1 hold");
}

TEST_CASE("objects that arrived in time are given, however late they are waited for") {
  BatchRig rig(Path::direct, "600s");
  const ObjectBatch batch = rig.make({"gone"});
  Bytes buffer(4);
  const ObjectRead whole{0, buffer};
  Pending pending = batch.read_async({&whole, 1});
  wait_until([&] { return rig.s3.stats().tcp_bytes > 0; });
  rig.writer.delete_object({"bucket", "gone"});
  rig.clock->advance(1h);
  CHECK(read(batch, 0) == "gone");
  CHECK(rig.asked() == "1 batch, 1 renew, 1 hold");
  pending.wait();
  CHECK(platform::chars_of(buffer) == "gone");
  CHECK(rig.asked().empty());
}

TEST_CASE("a large object is kept while it is read, as a Reader's is") {
  const BatchRig rig;
  const Bytes bytes = random_bytes(kMiB + 1, 1);
  rig.put("large", platform::chars_of(bytes));
  Bytes buffer(bytes.size());
  const ObjectRead whole{0, buffer};
  Pending pending = rig.s3.open_batch({"bucket", {"large"}}).read_async({&whole, 1});
  CHECK(rig.reader.context->layouts.renew_due({}));
  pending.wait();
  CHECK(same(buffer, bytes));
}

TEST_CASE("one damaged object among many is named") {
  const BatchRig rig;
  const std::string damaged = "the one that is damaged";
  const ObjectBatch batch = rig.make({"a", damaged, "b"});
  std::fstream device(rig.gateway.device_file(), std::ios::in | std::ios::out | std::ios::binary);
  for (std::string block(4096, '\0'); !block.starts_with(damaged);) {
    device.read(block.data(), 4096);
    if (!device) FAIL("the object is not on the device");
  }
  device.seekp(-4096, std::ios::cur).put('T').flush();

  const Error error = error_of([&] { read_together(batch, {0, 1, 2}); });
  CHECK(error.kind() == ErrorKind::corrupt);
  CHECK(std::string(error.what()).starts_with("s3://bucket/" + damaged));
  CHECK(read_together(batch, {0, 2}) == Texts{"a", "b"});
}

}  // namespace
}  // namespace crowfly::test
