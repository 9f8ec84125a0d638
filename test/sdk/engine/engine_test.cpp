#include "sdk/engine/engine.h"

#include "layout/crc.h"
#include "test/sdk/engine/rig.h"

using namespace crowfly;
using namespace crowfly::test;
using namespace std::chrono_literals;

TEST_CASE_METHOD(Rig, "a finished blob outlasts a power cut, and any range of it reads back") {
  const uint64_t seed = GENERATE(range(0, 20));
  CAPTURE(seed);
  std::mt19937_64 random(seed);
  restart(devices.engine_options(std::array{16U << 10, 128U << 10, 1U << 20}[seed % 3]));
  const Bytes bytes = test::random_bytes(1 + random() % (7 << 20 >> seed % 4 * 4), seed);
  reserve(bytes.size(), (1 + random() % 80) * layout::kChunkBytes);
  REQUIRE(!write(bytes));
  CHECK(writer->crc32c() == layout::crc32c(bytes));
  devices.lose_power();
  REQUIRE(!read(bytes));
  for (int round = 0; round < 10; ++round) {
    const uint64_t offset = random() % bytes.size();
    REQUIRE(!read(bytes, offset, random() % (bytes.size() - offset + 1)));
  }
}

TEST_CASE_METHOD(Rig, "a flipped bit in the data or its table is an error") {
  const Bytes bytes = store((5 << 20) + 1);
  const layout::Extent extent = layout->pieces[0].segments[0].shards[0].extent;
  const uint64_t block = extent.first_block + std::array<uint64_t, 3>{0, 300, extent.blocks - 1}[GENERATE(0, 1, 2)];
  devices.with(number(extent.device),
               [&](MemoryDevice& one) { one.bytes[block * layout::kBlockBytes] ^= std::byte{1}; });
  CHECK(read(bytes) == Fault::corrupt);
  CHECK(!read(bytes, 1 << 20, 2 << 20));  // On the other devices.
}

TEST_CASE_METHOD(Rig, "a read goes on over a new connection, wherever the old one broke") {
  const Bytes bytes = store(7 << 20);
  restart(devices.engine_options(256 << 10));
  REQUIRE(!read(bytes));
  REQUIRE(!read(bytes));  // So that both threads are connected.
  for (int command = 0; command < 12; ++command) {
    devices.fail_after(1, command);
    REQUIRE(!read(bytes));
    REQUIRE(devices.with(1, [](MemoryDevice& one) { return one.commands_until_fault; }) < 0);
  }
}

TEST_CASE_METHOD(Rig, "a write never moves to a new connection, and leaves its device in doubt") {
  const Bytes bytes = test::random_bytes(7 << 20, 1);
  const int command = GENERATE(0, 1, 2, 3);  // Two of data, the table, and the Flush.
  reserve(bytes.size());
  const auto before = channel(DeviceId{2});
  devices.fail_after(2, command);
  CHECK(write(bytes) == Fault::unreachable);
  CHECK(writer->devices_in_doubt() == (command < 3 ? std::vector{DeviceId{2}} : std::vector<DeviceId>{}));
  CHECK(before->broken());
  CHECK(devices.with(2, [](MemoryDevice& one) { return one.connections; }) == 1);
  CHECK(channel(DeviceId{2})->controller().id != before->controller().id);
}

TEST_CASE_METHOD(Rig, "a write that the device refuses is not in doubt") {
  reserve(1);
  devices.fail_after(1, 0, fabric::Outcome::no_space);
  CHECK(write(Bytes(1)) == Fault::no_space);
  CHECK(writer->devices_in_doubt().empty());
}

TEST_CASE_METHOD(Rig, "after a failed Flush, no writer on that controller can finish") {
  reserve(1);
  const auto shared = channel(DeviceId{1});
  devices.fail_after(1, 2, fabric::Outcome::failed);  // The write, and the read of the label.
  CHECK(write(Bytes(1)) == Fault::device_error);
  CHECK(shared->broken());
}

TEST_CASE_METHOD(Rig, "a closed channel carries no more writes") {
  reserve(1);
  channel(DeviceId{1})->close();
  CHECK(write(Bytes(1, std::byte{7})) == Fault::unreachable);
  CHECK(devices.with(1, [](MemoryDevice& one) { return one.bytes == one.flushed; }));
  CHECK(test::eventually([&] { return devices.with(1, [](MemoryDevice& one) { return one.open_connections == 0; }); }));
}

TEST_CASE_METHOD(Rig, "a layout cannot reach a label area or an unlisted device") {
  const Bytes bytes = store(8192);
  layout::Extent& extent = layout->pieces[0].segments[0].shards[0].extent;
  for (const uint64_t first : {0UL, 255UL, devices.list.devices[0].blocks - 257, 1UL << 40}) {
    extent.first_block = first;
    CHECK(read(bytes) == Fault::out_of_bounds);
  }
  extent = {DeviceId{9}, 256, 2};
  CHECK(read(bytes) == Fault::unknown_device);
}

TEST_CASE_METHOD(Rig, "a path is used only if it leads to the device's label") {
  const Bytes bytes = store(100);
  std::string reason;
  engine::Options options = devices.engine_options();
  options.threads = 1;  // Another would begin with the second path.
  options.on_path_fallback = [&reason](DeviceId, const std::string& why) { reason = why; };

  devices.list.devices[0].paths = {devices.url(2)};
  restart(options);
  CHECK(read(bytes) == Fault::wrong_device);

  devices.list.devices[0].paths.push_back(devices.url(1));
  devices.with(1, [](MemoryDevice& one) { one.bytes[0] = std::byte{0}; });  // The label at the end will do.
  engine->set_devices(devices.list);
  CHECK(!read(bytes));
  CHECK_THAT(reason, has_text("labelled as device 2"));

  devices.list.cluster.id.bytes[0] = 1;
  engine->set_devices(devices.list);
  CHECK(read(bytes) == Fault::wrong_device);
}

TEST_CASE_METHOD(Rig, "a device that is down is an error, until it is back") {
  const Bytes bytes = store(100);
  devices.with(1, [](MemoryDevice& one) { one.reachable = false; });
  CHECK(read(bytes) == Fault::unreachable);
  devices.with(1, [](MemoryDevice& one) { one.reachable = true; });
  CHECK(!read(bytes));
}

TEST_CASE_METHOD(Rig, "controllers close when idle, unless a channel holds them") {
  const Bytes bytes = store(3 << 20);
  engine::Options options = devices.engine_options();
  options.idle_timeout = 20ms;
  restart(options);
  auto held = channel(DeviceId{1});
  REQUIRE(!read(bytes));
  CHECK(test::eventually([&] { return open_connections() == 1; }));
  CHECK(!held->broken());
  held.reset();
  CHECK(test::eventually([&] { return open_connections() == 0; }));
}

TEST_CASE_METHOD(Rig, "idle controllers make way for new ones past the cap") {
  const Bytes bytes = store(3 << 20);
  engine::Options options = devices.engine_options();
  options.threads = 1;
  options.max_controllers = 2;
  restart(options);
  for (uint64_t unit = 0; unit < 3; ++unit) REQUIRE(!read(bytes, unit << 20, 10));
  CHECK(open_connections() == 2);
}

TEST_CASE_METHOD(Rig, "a stopped read that cannot be taken back closes a silent controller, and others start again") {
  engine::Options options = devices.engine_options();
  options.threads = 1;
  restart(options);
  const Bytes bytes = store(layout::kChunkBytes);
  silence(1, true);
  Bytes stopped(bytes.size());
  Bytes other(bytes.size());
  std::promise<bool> other_failed;
  engine->read(layout, 0, other, [&](const std::exception_ptr& error) { other_failed.set_value(error != nullptr); });
  CHECK(wait_for([&](const engine::Done& done) {
          engine->read(layout, 0, stopped, done, stop.get_token());
          test::eventually(
              [&] { return devices.with(1, [](MemoryDevice& one) { return one.commands_waiting == 2; }); });
          stop.request_stop();
        }) == Fault::cancelled);
  silence(1, false);
  CHECK_FALSE(other_failed.get_future().get());
  CHECK((other == bytes));
  CHECK((stopped == Bytes(bytes.size())));
  CHECK(devices.with(1, [](MemoryDevice& one) { return one.connections; }) == 2);
}

TEST_CASE_METHOD(Rig, "a stopped write leaves in doubt only a device that stays silent") {
  const bool stays_silent = GENERATE(false, true);
  engine::Options options = devices.engine_options(16 << 10);
  options.stop_grace = stays_silent ? 100ms : std::chrono::milliseconds(1h);
  restart(options);
  const Bytes bytes(6 << 20);
  reserve(bytes.size());
  const auto second = channel(DeviceId{2});
  std::promise<void> others_ended;
  writer->write(0, std::span(bytes).first(1 << 20), [&](const std::exception_ptr&) { others_ended.set_value(); });
  others_ended.get_future().wait();
  silence(2, true);
  CHECK(wait_for([&](const engine::Done& done) {
          writer->write(1 << 20, std::span(bytes).first(1 << 20), done);
          stop_once_waiting_on(2);
          if (stays_silent) return;
          std::this_thread::sleep_for(200ms);  // Only so that the stop is likely to be seen first.
          silence(2, false);
        }).value_or(Fault::cancelled) == Fault::cancelled);
  CHECK(second->broken() == stays_silent);
  CHECK(writer->devices_in_doubt() == (stays_silent ? std::vector{DeviceId{2}} : std::vector<DeviceId>{}));
  CHECK(open_connections() == (stays_silent ? 2 : 3));
}

TEST_CASE_METHOD(Rig, "a stop ends the wait for a flush, and closes nothing") {
  const Bytes bytes(4096);
  reserve(bytes.size());
  REQUIRE(!wait_for([&](const engine::Done& done) { writer->write(0, bytes, done); }));
  silence(1, true);
  CHECK(wait_for([&](const engine::Done& done) {
          writer->finish(bytes.size(), done);
          stop_once_waiting_on(1);
        }) == Fault::cancelled);
  CHECK(writer->devices_in_doubt().empty());
  silence(1, false);
  stop = {};
  store(4096);
  CHECK(devices.with(1, [](MemoryDevice& one) { return one.connections; }) == 1);
}

TEST_CASE_METHOD(Rig, "reads that are made together fill their own buffers, from parity too") {
  scheme = {2, 1};
  const Bytes bytes = store(5 << 20);
  if (GENERATE(false, true)) devices.with(1, [](MemoryDevice& one) { one.reachable = false; });
  std::mt19937_64 random(1);
  const std::vector<layout::Layout> layouts(40, *layout);
  std::vector<Bytes> buffers(layouts.size());
  std::vector<engine::Read> reads;
  for (size_t index = 0; index < layouts.size(); ++index) {
    buffers[index].resize(index == 0 ? 0 : random() % (2 << 20 >> index % 3 * 5));
    reads.push_back({&layouts[index], random() % (3 << 20), buffers[index]});
  }
  REQUIRE(!wait_for([&](const engine::Done& done) { engine->read(reads, nullptr, done); }));
  for (const engine::Read& one : reads) {
    CHECK(std::ranges::equal(one.destination, std::span(bytes).subspan(one.offset, one.destination.size())));
  }
}
