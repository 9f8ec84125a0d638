// Our host against the Linux target. Runs in scripts/softroce-vm, and fails anywhere else.

#include <sys/resource.h>

#include <future>

#include "sdk/fabric/registration.h"
#include "test/sdk/fabric/conformance.h"
#include "test/sdk/fabric/guest.h"
#include "test/sdk/fabric/raw_peer.h"
#include "test/sdk/fabric/served_file.h"
#include "test/support/bytes.h"
#include "test/support/catch.h"

namespace crowfly::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

const fs::path kConfiguration = "/sys/kernel/config/nvmet";

fabric::Address path_to(const std::string& name) { return fabric::Address::parse(guest_variable("GUEST_" + name)); }

std::string first_word(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

// The link that offers a subsystem on the port at `address`.
fs::path offer_of(const fabric::Address& address) {
  const std::string transport = address.transport == fabric::Transport::rdma ? "rdma" : "tcp";
  for (const fs::path& port : fs::directory_iterator(kConfiguration / "ports")) {
    if (first_word(port / "addr_trtype") == transport && first_word(port / "addr_traddr") == address.host) {
      return port / "subsystems" / address.nqn;
    }
  }
  throw std::runtime_error("no port serves " + address.url());
}

// It binds root too, since test/guest/fabric takes away CAP_IPC_LOCK.
class LockedMemoryLimit {
 public:
  explicit LockedMemoryLimit(rlim_t bytes) { REQUIRE(apply(bytes)); }
  LockedMemoryLimit(const LockedMemoryLimit&) = delete;
  LockedMemoryLimit& operator=(const LockedMemoryLimit&) = delete;
  ~LockedMemoryLimit() { apply(RLIM_INFINITY); }

 private:
  static bool apply(rlim_t bytes) {
    const rlimit limit{bytes, RLIM_INFINITY};
    return setrlimit(RLIMIT_MEMLOCK, &limit) == 0;
  }
};

// Reads with the queue as full as it goes.
Bytes read_deeply(fabric::Queue& queue) {
  const size_t step = queue.limits().max_transfer_bytes;
  Bytes bytes(queue.limits().depth * step);
  for (size_t at = 0; at < bytes.size(); at += step) queue.submit({Opcode::read, at, {&bytes[at], step}});
  for (const auto& completion : await(queue, queue.limits().depth)) {
    if (completion.outcome != Outcome::done) throw std::runtime_error(completion.cause);
  }
  return bytes;
}

// Three threads at once, so that each waits for memory that the others hold.
void check_sharing(const fabric::Address& address) {
  std::vector<std::unique_ptr<fabric::Queue>> queues(3);
  for (auto& queue : queues) queue = fabric::connect(address, {.depth = 8});
  Bytes data = random_bytes(8 * queues[0]->limits().max_transfer_bytes, 5);
  fabric::run(*queues[0], {Opcode::write, 0, data});
  std::vector<std::future<Bytes>> reads;
  reads.reserve(queues.size());
  for (auto& queue : queues) reads.push_back(std::async(std::launch::async, read_deeply, std::ref(*queue)));
  for (auto& read : reads) CHECK(same(read.get(), data));
}

}  // namespace

TEST_CASE("RDMA over IPv4 conforms on 4 KiB blocks") {
  check_conformance(path_to("RDMA_0"), guest_variable("GUEST_DEVICE_0"), 4096, 100);
}

TEST_CASE("RDMA over IPv6 conforms on 512-byte blocks") {
  check_conformance(path_to("RDMA6_1"), guest_variable("GUEST_DEVICE_1"), 512, 100);
}

TEST_CASE("TCP over IPv4 conforms on 512-byte blocks") {
  check_conformance(path_to("TCP_1"), guest_variable("GUEST_DEVICE_1"), 512, 100);
}

TEST_CASE("TCP over IPv6 conforms on 4 KiB blocks") {
  check_conformance(path_to("TCP6_0"), guest_variable("GUEST_DEVICE_0"), 4096, 100);
}

TEST_CASE("the depth is lowered to what the Linux target allows") {
  const auto queue = fabric::connect(path_to("RDMA_0"), {.depth = 5000});
  const uint32_t depth = queue->limits().depth;
  CHECK(depth >= 127);
  CHECK(depth < 1024);
  Bytes bytes(depth * 4096);
  for (size_t at = 0; at < bytes.size(); at += 4096) queue->submit({Opcode::read, at, {&bytes[at], 4096}});
  for (const auto& completion : await(*queue, depth)) REQUIRE(completion.cause.empty());
}

TEST_CASE("a link that waited for locked memory, and then got a cell of its pool, holds up no other") {
  const LockedMemoryLimit limit(4 * kMiB);
  const auto large = fabric::connect(path_to("RDMA_0"), {.depth = 8});
  const auto small = fabric::connect(path_to("RDMA_0"), {.depth = 8});
  read_back(*small, 0, 4 * kKiB);
  // With the other's three cells, these leave less of the budget than a fourth small read needs.
  constexpr size_t kLargeBytes = 940 * kKiB;
  Bytes bytes(4 * kMiB);
  for (size_t n = 0; n < 3; ++n) large->submit({Opcode::read, 0, {&bytes[n * kMiB], kLargeBytes}});
  Completions completions;
  large->poll(completions);
  for (size_t n = 0; n < 8; ++n) small->submit({Opcode::read, 0, {&bytes[3 * kMiB + n * 64 * kKiB], 64 * kKiB}});
  for (const auto& completion : await(*small, 8)) CHECK(completion.cause.empty());
  await(*large, 3 - completions.size());
  CHECK_NOTHROW(read_back(*large, 0, kMiB));
}

TEST_CASE("a wrong address is named as the cause") {
  fabric::Address address = path_to(GENERATE("RDMA_0", "TCP_0"));
  SECTION("subsystem") {
    address.nqn += "x";
    CHECK_THROWS_WITH(fabric::connect(address), has_text("no subsystem " + address.nqn));
  }
  SECTION("namespace") {
    address.nsid = 2;
    CHECK_THROWS_WITH(fabric::connect(address), has_text("no active namespace 2"));
  }
  SECTION("port") {
    ++address.port;
    CHECK_THROWS_WITH(fabric::connect(address), has_text("connection refused"));
  }
  SECTION("host that is not allowed") {
    const fs::path allow_any = kConfiguration / "subsystems" / address.nqn / "attr_allow_any_host";
    std::ofstream(allow_any) << 0;
    CHECK_THROWS_WITH(fabric::connect(address), has_text("does not admit host"));
    std::ofstream(allow_any) << 1;
  }
}

TEST_CASE("keep-alives hold a controller of the Linux target") {
  CHECK(keep_alive_saves_only_a_polled_queue(path_to(GENERATE("RDMA_1", "TCP_1")), path_to("TCP_1"), 2s));
}

TEST_CASE("a closed queue's controller goes at once") {
  auto queue = fabric::connect(path_to(GENERATE("RDMA_1", "TCP_1")), {.keep_alive_timeout = 1h});
  const fabric::Controller controller = queue->controller();
  CHECK_FALSE(is_gone(path_to("TCP_1"), controller));
  queue.reset();
  CHECK(eventually([&] { return is_gone(path_to("TCP_1"), controller); }));
}

TEST_CASE("a forked child does not keep its parent's controller on the Linux target") {
  CHECK(controller_goes_with_its_process(path_to(GENERATE("RDMA_1", "TCP_1")), path_to("TCP_1")));
}

TEST_CASE("removing the port under load completes every command once") {
  const fabric::Address address = path_to(GENERATE("RDMA_2", "TCP_2"));
  const fs::path offer = offer_of(address);
  Bytes bytes(8 * 64 * kKiB);
  const auto queue = fabric::connect(address, {.depth = 8});
  const auto submit = [&](void* buffer) {
    queue->submit({Opcode::read, 0, {static_cast<std::byte*>(buffer), 64 * kKiB}, buffer});
  };
  for (size_t at = 0; at < bytes.size(); at += 64 * kKiB) submit(&bytes[at]);
  Completions completions = await(*queue, 1);
  auto removal = std::async(std::launch::async, [&] { fs::remove(offer); });
  for (const auto deadline = patience(); queue->failure().empty() && platform::Clock::now() < deadline;) {
    for (const auto& completion : completions) submit(completion.tag);
    completions = await(*queue, 1);
  }
  removal.get();
  CHECK_THAT(queue->failure(), has_text(address.url()));
  CHECK(completions.size() == 8);
  CHECK(completions.back().outcome == Outcome::unknown);

  fs::create_directory_symlink(kConfiguration / "subsystems" / address.nqn, offer);
  CHECK_NOTHROW(read_back(*fabric::connect(address), 0, 4096));
}

TEST_CASE("registered memory needs no further pins, until its registration ends") {
  Bytes bytes(65 * kMiB);
  const auto across_pieces = std::span(bytes).subspan(64 * kMiB - 4096, kMiB);
  const auto queue = fabric::connect(path_to("RDMA_0"));
  std::optional<fabric::Registration> registration(bytes);
  fabric::run(*queue, {Opcode::read, 0, std::span(bytes).first(kMiB)});
  fabric::run(*fabric::connect(path_to("RDMA_1")), {Opcode::read, 0, std::span(bytes).first(kMiB)});

  const LockedMemoryLimit limit(512 * kKiB);
  const Bytes written = random_bytes(kMiB, 7);
  std::ranges::copy(written, bytes.begin());
  fabric::run(*queue, {Opcode::write, 0, std::span(bytes).first(kMiB)});
  fabric::run(*queue, {Opcode::read, 0, across_pieces});
  CHECK(same(across_pieces, written));
  registration.reset();
  CHECK_THROWS_WITH(fabric::run(*queue, {Opcode::read, 0, across_pieces}), has_text("ulimit -l"));
  CHECK_NOTHROW(read_back(*queue, 0, 256 * kKiB));

  registration.emplace(bytes);
  CHECK_NOTHROW(fabric::run(*fabric::connect(path_to("RDMA_0")), {Opcode::read, 0, across_pieces.first(128 * kKiB)}));
}

TEST_CASE("RDMA fits a small limit on locked memory") {
  const fabric::Address address = path_to("RDMA_0");
  const auto unlimited = fabric::connect(address);
  CHECK(unlimited->limits().advice.empty());

  SECTION("commands shrink, and queues take turns") {
    const LockedMemoryLimit limit(512 * kKiB);
    const auto queue = fabric::connect(address);
    CHECK(queue->limits().max_transfer_bytes == 128 * kKiB);
    CHECK_THAT(queue->limits().advice, has_text("ulimit -l"));
    check_sharing(address);
  }
  SECTION("a refused registration waits for others") {
    const LockedMemoryLimit limit(3 * kMiB);  // The queue still believes that there is none.
    Bytes bytes(8 * kMiB);
    for (size_t at = 0; at < bytes.size(); at += kMiB) unlimited->submit({Opcode::read, at, {&bytes[at], kMiB}});
    for (const auto& completion : await(*unlimited, 8)) CHECK(completion.cause.empty());
    CHECK(same(bytes, read_file(guest_variable("GUEST_DEVICE_0"), 0, bytes.size())));
  }
  SECTION("a new queue connects while another holds the whole budget") {
    const LockedMemoryLimit limit(512 * kKiB);
    Bytes bytes(128 * kKiB);
    const auto greedy = fabric::connect(address);
    for (int count = 0; count < 8; ++count) greedy->submit({Opcode::read, 0, bytes});
    Completions completions;
    greedy->poll(completions);
    CHECK_NOTHROW(read_back(*fabric::connect(address), 0, 4096));
  }
  SECTION("a command that can never fit names the remedy") {
    const LockedMemoryLimit limit(512 * kKiB);
    CHECK_THROWS_WITH(read_back(*unlimited, 0, kMiB), has_text("ulimit -l"));
    CHECK_NOTHROW(read_back(*unlimited, 0, 4096));
  }
  SECTION("so does a connection") {
    const LockedMemoryLimit limit(0);
    CHECK_THROWS_WITH(fabric::connect(address), has_text("ulimit -l"));
  }
}

}  // namespace crowfly::test
