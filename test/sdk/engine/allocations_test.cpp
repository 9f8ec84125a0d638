// A program of its own, since it counts every allocation.

#include <atomic>
#include <cstdlib>

#include "test/sdk/engine/rig.h"
#include "test/sdk/fabric/served_file.h"

namespace {

std::atomic<size_t> allocations = 0;
thread_local bool is_counted = false;

}  // namespace

[[gnu::noinline]] void* operator new(size_t bytes) {
  if (is_counted) ++allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return std::malloc(bytes); }
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace crowfly::test {

TEST_CASE_METHOD(Rig, "the engine allocates nothing for a command") {
  constexpr size_t kBytes = 8 << 20;
  const ServedFile served;
  const layout::LabelBlock label =
      layout::encode_label({devices.list.cluster.id, DeviceId{1}, 1, ServedFile::kBytes / 4096});
  std::fstream(served.path, std::ios::in | std::ios::out) << platform::chars_of(label);
  devices.list.devices = {{DeviceId{1}, "jbof", ServedFile::kBytes / 4096, {served.over_tcp.url()}}};
  restart({.threads = 1});
  const Bytes bytes = random_bytes(kBytes, 1);
  Bytes back(kBytes);

  // On this thread and the engine's, the least of several times, since queues and pools grow as timing has it.
  const auto cost_of = [&](const auto& start) {
    size_t least = SIZE_MAX;
    for (int round = 0; round < 5; ++round) {
      const size_t before = allocations;
      is_counted = true;
      const Result failed = wait_for([&](const engine::Done& done) {
        start([done](const std::exception_ptr& error) {
          is_counted = true;
          done(error);
        });
      });
      is_counted = false;
      least = std::min<size_t>(least, allocations - before);
      REQUIRE(!failed);
    }
    return least;
  };

  constexpr size_t kCommands = kBytes / layout::kChunkBytes;
  reserve(kBytes, layout::kChunkBytes);
  CHECK(cost_of([&](const engine::Done& done) { writer->write(0, bytes, done); }) < kCommands / 4);
  REQUIRE(!finish(kBytes));
  const size_t reading = cost_of([&](const engine::Done& done) { engine->read(layout, 0, back, done); });
  CHECK((reading > 0 && reading < kCommands / 4));
  CHECK((back == bytes));
}

}  // namespace crowfly::test
