#include <future>

#include "target/pacer.h"
#include "test/sdk/fabric/raw_peer.h"
#include "test/sdk/fabric/served_file.h"
#include "test/support/bytes.h"
#include "test/support/catch.h"

namespace crowfly::test {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

TEST_CASE("each host gets the access that it is admitted with") {
  const ServedFile served({.admit = [](std::string_view host, std::string_view) {
    if (host == "nqn.writer") return target::Access::write;
    return host == "nqn.reader" ? target::Access::read : target::Access::none;
  }});
  CHECK_THROWS_WITH(fabric::connect(served.over_tcp, {.host_nqn = "nqn.stranger"}),
                    has_text("does not admit host nqn.stranger"));

  const auto writer = fabric::connect(served.over_tcp, {.host_nqn = "nqn.writer"});
  const auto reader = fabric::connect(served.over_tcp, {.host_nqn = "nqn.reader"});
  Bytes data = random_bytes(GENERATE(4 * kKiB, kMiB), 1);
  Bytes other = random_bytes(data.size(), 2);
  fabric::run(*writer, {Opcode::write, 0, data});
  CHECK_THROWS_WITH(fabric::run(*reader, {Opcode::write, 0, other}), has_text("Write Protected"));
  CHECK(same(read_back(*reader, 0, data.size()), data));
  CHECK(RawHost(served.over_tcp).connect({"nqn.reader", writer->controller().id}, 2).status() != 0);
}

TEST_CASE("subsystems on one port keep apart") {
  const ScratchFolder folder;
  platform::create_sparse_file(folder.path() / "a", kMiB);
  platform::create_sparse_file(folder.path() / "b", 2 * kMiB);
  const target::Target target({.subsystems = {{"nqn.a", folder.path() / "a"}, {"nqn.b", folder.path() / "b", 512}}});
  const fabric::Address b{.host = "127.0.0.1", .port = target.port(), .nqn = "nqn.b", .nsid = 1};
  fabric::Address a = b;
  a.nqn = "nqn.a";
  const auto queue = fabric::connect(a);
  CHECK(queue->limits().capacity_bytes == kMiB);
  CHECK(fabric::connect(b)->limits().capacity_bytes == 2 * kMiB);
  CHECK(is_gone(b, queue->controller()));
}

TEST_CASE("the fence probe tells a live controller from a closed one, and disturbs neither") {
  const ServedFile served;
  auto queue = fabric::connect(served.over_tcp, {.keep_alive_timeout = 1h});
  const fabric::Controller controller = queue->controller();
  CHECK_FALSE(is_gone(served.over_tcp, controller));
  CHECK_NOTHROW(read_back(*queue, 0, 4096));
  queue.reset();
  CHECK(eventually([&] { return is_gone(served.over_tcp, controller); }));
}

TEST_CASE("once the probe says gone, no write of that controller lands") {
  const ServedFile served;
  RawHost admin(served.over_tcp);
  const fabric::Controller controller{"nqn.me",
                                      static_cast<uint16_t>(admin.connect({"nqn.me", nvme::kAnyController}, 0).result)};
  const RawHost io(served.over_tcp);
  CHECK(io.connect(controller, 1).status() == NVME_SC_CMD_SEQ_ERROR);
  admin.ask(nvme::set_property_command(NVME_REG_CC, nvme::kEnabledConfiguration));
  REQUIRE(io.connect(controller, 1).status() == 0);

  // Each write differs from the one before, and the target always has a backlog of them.
  auto writing = std::async(std::launch::async, [&] {
    const auto deadline = patience();
    for (uint64_t seed = 0; Clock::now() < deadline;) {
      for (int count = 0; count < 16; ++count) {
        io.submit(nvme::transfer_command(nvme_cmd_write, 1, 0, 1), random_bytes(4096, ++seed));
      }
      for (int count = 0; count < 16; ++count) {
        if (io.receive().empty()) return true;
      }
    }
    return false;
  });
  REQUIRE(eventually([&] { return !same(read_file(served.path, 0, 4096), Bytes(4096)); }));
  admin.close();
  REQUIRE(eventually([&] { return is_gone(served.over_tcp, controller); }));
  const Bytes when_gone = read_file(served.path, 0, 4096);
  CHECK(writing.get());
  CHECK(same(read_file(served.path, 0, 4096), when_gone));
}

TEST_CASE("a silent controller expires, and one that sends keep-alives stays") {
  const ServedFile served;
  CHECK(keep_alive_saves_only_a_polled_queue(served.over_tcp, served.over_tcp, 1s));
}

TEST_CASE("a connection that does not reach Connect in time is closed") {
  const ServedFile served({.handshake_timeout = 500ms});
  const auto queue = fabric::connect(served.over_tcp);
  const RawSocket mute(served.over_tcp);
  const RawHost greeted(served.over_tcp);
  CHECK(mute.receive().empty());
  CHECK(greeted.receive().empty());
  CHECK_NOTHROW(read_back(*queue, 0, 4096));
}

TEST_CASE("connections past the limit are refused until there is room") {
  std::promise<std::string> reported;
  std::once_flag once;
  const ServedFile served({.max_connections = 2, .report = [&](std::string_view message) {
                             std::call_once(once, [&] { reported.set_value(std::string(message)); });
                           }});
  auto queue = fabric::connect(served.over_tcp);
  CHECK_THROWS_WITH(fabric::connect(served.over_tcp), has_text("connection"));
  CHECK_THAT(reported.get_future().get(), has_text("limit of 2"));
  queue.reset();
  CHECK(eventually([&] {
    try {
      return fabric::connect(served.over_tcp) != nullptr;
    } catch (const fabric::Error&) {
      return false;
    }
  }));
}

TEST_CASE("the pacer spaces transfers, and saves up only a little") {
  target::Pacer pacer(1'000'000);
  const Clock::time_point start(1h);
  const auto due = [&](uint64_t bytes, Clock::duration now) {
    return std::chrono::round<std::chrono::milliseconds>(pacer.book(bytes, start + now) - start).count();
  };
  CHECK(due(500'000, 0s) == 490);
  CHECK(due(250'000, 0s) == 740);
  CHECK(due(250'000, 745ms) == 990);
  CHECK(due(500'000, 60s) == 60'490);
}

TEST_CASE("the rate holds for reads and writes of all hosts together") {
  const ServedFile served({.rate_bytes_per_second = 10 * kMiB});
  Bytes data = random_bytes(kMiB, 1);
  const auto start = Clock::now();
  auto reading = std::async(std::launch::async, [&] { read_back(*fabric::connect(served.over_tcp), kMiB, kMiB); });
  fabric::run(*fabric::connect(served.over_tcp), {Opcode::write, 0, data});
  reading.get();
  CHECK(Clock::now() - start >= 190ms);
}

TEST_CASE("small commands count towards the rate, but do not each wait for a turn") {
  Bytes block(4096);
  const ServedFile stopped({.rate_bytes_per_second = 1});
  const auto first = fabric::connect(stopped.over_tcp);
  first->submit({Opcode::read, 0, block});
  CHECK(await(*first, 1).front().outcome == Outcome::done);

  const ServedFile served({.rate_bytes_per_second = 10 * kMiB});
  const auto queue = fabric::connect(served.over_tcp);
  const auto start = Clock::now();
  for (size_t bytes = 0; bytes < 2 * kMiB; bytes += block.size()) fabric::run(*queue, {Opcode::read, 0, block});
  CHECK(Clock::now() - start >= 190ms);
}

TEST_CASE("a wait for the rate does not hold up the target's end") {
  ServedFile served({.rate_bytes_per_second = 1});
  Bytes bytes(kMiB);
  const auto queue = fabric::connect(served.over_tcp);
  queue->submit({Opcode::flush});
  queue->submit({Opcode::read, 0, bytes});
  await(*queue, 1);
  served.target.reset();
  CHECK(await(*queue, 1).front().outcome == Outcome::unknown);
}

TEST_CASE("a target that cannot start says why") {
  const ServedFile served;
  const auto start = [](uint16_t port, std::vector<target::Subsystem> subsystems) {
    target::Target({.port = port, .subsystems = std::move(subsystems)});
  };
  CHECK_THROWS_WITH(start(served.target->port(), {{"nqn.a", served.path}}), has_text("Address already in use"));
  CHECK_THROWS_WITH(start(0, {{"nqn.a", served.folder.path() / "missing"}}), has_text("missing: No such file"));
  CHECK_THROWS_WITH(start(0, {{"nqn.a", served.path, 1000}}), has_text("512 or 4096"));
  CHECK_THROWS_WITH(start(0, {{"nqn.a", served.path}, {"nqn.a", served.path}}), has_text("two subsystems"));
}

TEST_CASE("a new sparse file is private, and never replaces another") {
  const ScratchFolder folder;
  const fs::path path = folder.path() / "device";
  platform::create_sparse_file(path, 64 * kMiB);
  CHECK(fs::status(path).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  CHECK_THROWS_WITH(platform::create_sparse_file(path, 4096), has_text("File exists"));
  CHECK_THROWS_WITH(platform::create_sparse_file(folder.path() / "huge", UINT64_MAX), has_text("cannot create"));
  CHECK(fs::file_size(path) == 64 * kMiB);
  CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 1);
}

TEST_CASE("a file or folder has one lock holder at a time") {
  const ServedFile served;
  const fs::path path = GENERATE(true, false) ? served.path : served.folder.path();
  {
    const platform::LockedFile lock(path);
    CHECK_THROWS_WITH(platform::LockedFile(path), has_text("in use by another process"));
  }
  CHECK_NOTHROW(platform::LockedFile(path));
  CHECK_THROWS_WITH(platform::LockedFile(served.folder.path() / "missing"), has_text("does not exist"));
}

}  // namespace crowfly::test
