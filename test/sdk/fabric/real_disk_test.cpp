// `block` and the software target on block devices that really cache, fill up and fail. test/guest/fabric makes them.

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#include "test/sdk/fabric/conformance.h"
#include "test/sdk/fabric/guest.h"
#include "test/sdk/fabric/raw_peer.h"
#include "test/sdk/fabric/served_file.h"
#include "test/support/bytes.h"
#include "test/support/catch.h"

namespace crowfly::test {
namespace {

// Reaches a file or device either through `block` or through the software target.
struct Route {
  Route(const std::string& path, bool is_block) {
    if (is_block) {
      address = {.transport = fabric::Transport::block, .file = path};
    } else {
      target.emplace(target::Options{.subsystems = {{ServedFile::kNqn, path}}});
      address = {.host = "127.0.0.1", .port = target->port(), .nqn = ServedFile::kNqn, .nsid = 1};
    }
  }

  std::optional<target::Target> target;
  fabric::Address address;
};

// While it lasts, every write to the file system hangs.
class Frozen {
 public:
  explicit Frozen(const std::string& folder) : folder_(open(folder.c_str(), O_RDONLY | O_CLOEXEC), folder) {
    REQUIRE(ioctl(folder_.get(), FIFREEZE, 0) == 0);
  }
  Frozen(const Frozen&) = delete;
  Frozen& operator=(const Frozen&) = delete;
  ~Frozen() { ioctl(folder_.get(), FITHAW, 0); }

 private:
  platform::Descriptor folder_;
};

bool has_writes_in_flight(const std::filesystem::path& device) {
  int reads = 0;
  int writes = 0;
  std::ifstream("/sys/block" / device.filename() / "inflight") >> reads >> writes;
  return writes > 0;
}

}  // namespace

TEST_CASE("block conforms on a block device") {
  const Route route(guest_variable("DISK_SOUND"), true);
  check_conformance(route.address, guest_variable("DISK_SOUND_IMAGE"), 512, 100);
}

TEST_CASE("a write reaches the disk with the flush, and not before") {
  const bool is_block = GENERATE(true, false);
  const Route route(guest_variable("DISK_SOUND"), is_block);
  const auto queue = fabric::connect(route.address);
  Bytes data = random_bytes(8192, is_block ? 11 : 12);
  fabric::run(*queue, {Opcode::write, 0, data});
  CHECK_FALSE(same(read_file(guest_variable("DISK_SOUND_IMAGE"), 0, data.size()), data));
  fabric::run(*queue, {Opcode::flush});
  CHECK(same(read_file(guest_variable("DISK_SOUND_IMAGE"), 0, data.size()), data));
}

TEST_CASE("a write with forced unit access reaches the disk by itself") {
  const Route route(guest_variable("DISK_SOUND"), false);
  const auto queue = fabric::connect(route.address);
  const RawHost host(route.address);
  REQUIRE(host.connect(queue->controller(), 2).status() == 0);
  const Bytes data = random_bytes(4096, 13);
  nvme::Capsule write = nvme::transfer_command(nvme_cmd_write, 1, 0, 1);
  write.dword12 |= uint32_t{NVME_IO_FUA} << 16;
  CHECK(host.ask(write, data).status() == 0);
  CHECK(same(read_file(guest_variable("DISK_SOUND_IMAGE"), 0, data.size()), data));
}

TEST_CASE("a full file system gives no_space, and the queue goes on") {
  const Route route(guest_variable("FILE_ON_FULL_DISK"), GENERATE(true, false));
  const auto queue = fabric::connect(route.address);
  Bytes data = random_bytes(GENERATE(4 * kKiB, kMiB), 1);
  CHECK(perform(*queue, {Opcode::write, 0, data}).outcome == Outcome::no_space);
  CHECK_NOTHROW(read_back(*queue, 0, 4096));
}

TEST_CASE("a failed sync breaks a block queue") {
  const auto queue = fabric::connect(Route(guest_variable("DISK_FAILING"), true).address);
  Bytes data = random_bytes(4096, 1);
  fabric::run(*queue, {Opcode::write, 0, data});
  CHECK(perform(*queue, {Opcode::flush}).outcome == Outcome::unknown);
  CHECK_THAT(queue->failure(), has_text("earlier writes may be lost"));
  CHECK(perform(*queue, {Opcode::flush}).outcome == Outcome::unknown);
}

TEST_CASE("after a failed sync the target never reports another success") {
  const Route route(guest_variable("DISK_FAILING"), false);
  const auto queue = fabric::connect(route.address);
  Bytes data = random_bytes(4096, 1);
  fabric::run(*queue, {Opcode::write, 0, data});
  CHECK(perform(*queue, {Opcode::flush}).outcome == Outcome::failed);
  const auto other = fabric::connect(route.address);
  CHECK(perform(*other, {Opcode::flush}).outcome == Outcome::failed);
  CHECK(perform(*other, {Opcode::write, 0, data}).outcome == Outcome::failed);
}

TEST_CASE("a flush that hangs holds up no read or write") {
  const auto [is_block, is_same_queue] =
      GENERATE(std::pair(true, true), std::pair(false, true), std::pair(false, false));
  const Route route(guest_variable("DISK_FREEZABLE"), is_block);
  const auto flusher = fabric::connect(route.address);
  const auto second = fabric::connect(route.address);
  fabric::Queue& other = is_same_queue ? *flusher : *second;
  Bytes data = random_bytes(4096, 1);
  fabric::run(*flusher, {Opcode::write, 0, data});

  Completions flushed;
  {
    const Frozen frozen(guest_variable("DISK_FREEZABLE_FOLDER"));
    flusher->submit({Opcode::flush, 0, {}, &flushed});
    flusher->poll(flushed);
    REQUIRE(eventually([] { return has_writes_in_flight(guest_variable("DISK_FREEZABLE")); }));
    CHECK(perform(other, {Opcode::write, kMiB, data, &data}).tag == &data);
    CHECK(same(read_back(other, kMiB, data.size()), data));
    flusher->poll(flushed);
    CHECK(flushed.empty());
  }
  CHECK(await(*flusher, 1).front().outcome == Outcome::done);
}

}  // namespace crowfly::test
