#pragma once

#include <future>

#include "layout/placement.h"
#include "platform/text.h"
#include "sdk/engine/blob_writer.h"
#include "test/support/bytes.h"
#include "test/support/catch.h"
#include "test/support/memory_devices.h"

namespace crowfly::test {

using engine::Fault;
using layout::DeviceId;
using Bytes = std::vector<std::byte>;
using Result = std::optional<Fault>;

template <class Start>
Result wait_for(Start start) {
  const auto ended = std::make_shared<std::promise<Result>>();
  start([ended](const std::exception_ptr& error) {
    try {
      if (error) std::rethrow_exception(error);
      ended->set_value(std::nullopt);
    } catch (const engine::Error& failure) {
      ended->set_value(failure.fault());
    }
  });
  return ended->get_future().get();
}

struct Rig {
  MemoryDevices devices;
  layout::Scheme scheme;
  std::string key;        // If blobs are to be encrypted.
  std::stop_source stop;  // Of the writer.
  std::optional<engine::Engine> engine;
  std::optional<engine::BlobWriter> writer;
  std::shared_ptr<layout::Layout> layout;

  explicit Rig(uint32_t count = 3, uint64_t bytes_each = 12 << 20) : devices(count, bytes_each) {
    restart(devices.engine_options());
  }

  void restart(const engine::Options& options) {
    writer.reset();
    engine.emplace(options);
    engine->set_devices(devices.list);
  }

  std::shared_ptr<engine::Channel> channel(DeviceId device) {
    std::shared_ptr<engine::Channel> opened;
    REQUIRE(!wait_for([&](const engine::Done& done) {
      engine->open_channel(device, [&opened, done](auto channel, const std::exception_ptr& error) {
        opened = std::move(channel);
        done(error);
      });
    }));
    return opened;
  }

  // Segments of `segment_bytes`, on the devices in order, for at least `bytes`.
  void reserve(uint64_t bytes, uint64_t segment_bytes = 8 << 20) {
    writer.emplace(stop.get_token());
    if (!key.empty()) writer->set_key(key);
    std::vector<layout::Pool::Member> members;
    members.reserve(devices.list.devices.size());
    for (const protocol::Device& device : devices.list.devices) members.push_back({device.id, device.jbof});
    const layout::Pool pool(members);
    for (uint64_t first = layout::kLabelAreaBlocks; writer->capacity() < bytes;) {
      layout::Placer placer(pool, scheme, {}, segment_bytes, 0, !key.empty());
      while (const auto device = placer.next_device()) placer.take_offer({*device, first, placer.blocks_each()});
      first += placer.blocks_each();
      const layout::Segment segment = *placer.fit(writer->capacity()).segment;
      std::vector<std::shared_ptr<engine::Channel>> channels;
      channels.reserve(segment.shards.size());
      for (const layout::Shard& shard : segment.shards) channels.push_back(channel(shard.extent.device));
      writer->add_segment(segment, channels);
    }
  }

  Result write(const Bytes& bytes) {
    if (const Result failed = wait_for([&](const engine::Done& done) { writer->write(0, bytes, done); })) return failed;
    return finish(bytes.size());
  }

  Result finish(uint64_t size) {
    if (const Result failed = wait_for([&](const engine::Done& done) { writer->finish(size, done); })) return failed;
    layout = std::make_shared<layout::Layout>(layout::Layout{size, {{0, size, {}, 0, writer->segments(), key}}});
    validate(*layout);
    return std::nullopt;
  }

  Bytes store(size_t size) {
    Bytes bytes = random_bytes(size, size);
    reserve(size);
    REQUIRE(!write(bytes));
    writer.reset();
    return bytes;
  }

  // On success it has checked the bytes, and that none beyond the buffer was touched.
  Result read(const Bytes& object, uint64_t offset, uint64_t length) {
    Bytes buffer(length + 2, std::byte{0x5A});
    const auto into = std::span(buffer).subspan(1, length);
    const Result failed = wait_for([&](const engine::Done& done) { engine->read(layout, offset, into, done); });
    REQUIRE((buffer.front() == std::byte{0x5A} && buffer.back() == std::byte{0x5A}));
    if (!failed)
      REQUIRE(platform::chars_of(into).compare(platform::chars_of(std::span(object).subspan(offset, length))) == 0);
    return failed;
  }
  Result read(const Bytes& object) { return read(object, 0, object.size()); }

  void silence(uint32_t n, bool silent) {
    devices.with(n, [silent](MemoryDevice& one) {
      one.silent = silent;
      one.commands_waiting = 0;
    });
  }

  void stop_once_waiting_on(uint32_t n) {
    CHECK(eventually([&] { return devices.with(n, [](MemoryDevice& one) { return one.commands_waiting; }); }));
    stop.request_stop();
  }

  int open_connections() {
    int open = 0;
    for (uint32_t n = 1; n <= 3; ++n) open += devices.with(n, [](MemoryDevice& one) { return one.open_connections; });
    return open;
  }
};

}  // namespace crowfly::test
