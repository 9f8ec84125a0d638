#include <fcntl.h>
#include <sys/stat.h>

#include "test/sdk/fabric/conformance.h"
#include "test/sdk/fabric/served_file.h"
#include "test/support/bytes.h"
#include "test/support/catch.h"

namespace crowfly::test {

constexpr int kRandomCommands = 1500;

TEST_CASE("block conforms") {
  const ServedFile served;
  check_conformance(served.as_block, served.path, 4096, kRandomCommands);
}

TEST_CASE("TCP conforms, with 4 KiB blocks over IPv4") {
  const ServedFile served;
  check_conformance(served.over_tcp, served.path, 4096, kRandomCommands);
}

TEST_CASE("TCP conforms, with 512-byte blocks and a host name") {
  ServedFile served({}, 512);
  served.over_tcp.host = "localhost";
  check_conformance(served.over_tcp, served.path, 512, kRandomCommands);
}

TEST_CASE("a poll over TCP hands back about a megabyte at most") {
  const ServedFile served;
  Bytes bytes(16 * kMiB);
  const auto queue = fabric::connect(served.over_tcp);
  for (size_t at = 0; at < bytes.size(); at += kMiB) queue->submit({Opcode::read, at, {&bytes[at], kMiB}});
  for (size_t completed = 0; completed < 16; ++completed) REQUIRE(await(*queue, 1).size() == 1);
}

TEST_CASE("block reads what is not in the page cache") {
  const ServedFile served;
  const auto queue = fabric::connect(served.as_block);
  Bytes data = random_bytes(4 * kMiB, 1);
  fabric::run(*queue, {Opcode::write, 0, data});
  fabric::run(*queue, {Opcode::flush});
  const platform::Descriptor file(open(served.path.c_str(), O_RDONLY | O_CLOEXEC), "cannot open");
  REQUIRE(posix_fadvise(file.get(), kMiB / 2, 0, POSIX_FADV_DONTNEED) == 0);
  CHECK(same(read_back(*queue, 0, data.size()), data));
}

TEST_CASE("a file that has shrunk gives an error, never zeroes") {
  const ServedFile served;
  const auto queue = fabric::connect(GENERATE(true, false) ? served.as_block : served.over_tcp);
  std::filesystem::resize_file(served.path, 4096);
  Bytes bytes(GENERATE(8 * kKiB, kMiB));
  CHECK(perform(*queue, {Opcode::read, 0, bytes}).outcome != Outcome::done);
}

TEST_CASE("block refuses what is no file or device") {
  const ScratchFolder folder;
  const auto open_as_block = [](const std::string& path) {
    fabric::connect({.transport = fabric::Transport::block, .file = path});
  };
  REQUIRE(mkfifo((folder.path() / "pipe").c_str(), 0600) == 0);
  CHECK_THROWS_WITH(open_as_block(folder.path() / "pipe"), has_text("neither a regular file nor a block device"));
  CHECK_THROWS_WITH(open_as_block(folder.path() / "missing"), has_text("missing: No such file"));
}

TEST_CASE("no descriptor of a queue or target passes to another program") {
  const auto count_inheritable = [] {
    int count = 0;
    for (int number = 0; number < 1024; ++number) count += fcntl(number, F_GETFD) == 0 ? 1 : 0;
    return count;
  };
  const int before = count_inheritable();
  const ServedFile served;
  const platform::LockedFile lock(served.path);
  const auto over_tcp = fabric::connect(served.over_tcp);
  const auto as_block = fabric::connect(served.as_block);
  CHECK(count_inheritable() == before);
}

}  // namespace crowfly::test
