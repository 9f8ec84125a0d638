#include "test/sdk/fabric/conformance.h"

#include <sys/mman.h>

#include <list>
#include <random>

#include "test/sdk/fabric/served_file.h"
#include "test/support/bytes.h"
#include "test/support/catch.h"

namespace crowfly::test {
namespace {

constexpr size_t kGuardBytes = 64;
constexpr std::byte kGuard{0xA5};

// Keeps the queue full of random commands that do not conflict, and checks each against a plain array.
class RandomLoad {
 public:
  RandomLoad(fabric::Queue& queue, uint64_t seed) : queue_(queue), random_(seed), model_(random_bytes(4 * kMiB, seed)) {
    fabric::run(queue_, {Opcode::write, 0, model_});
  }

  void run(int commands) {
    while (commands > 0 || !flights_.empty()) {
      for (; commands > 0 && flights_.size() < queue_.limits().depth && try_submit(); --commands) continue;
      for (const fabric::Completion& completion : await(queue_, 1)) check(completion);
    }
    CHECK(same(read_back(queue_, 0, model_.size()), model_));
  }

 private:
  struct Flight {
    fabric::Command command;
    Bytes memory;
  };

  bool try_submit() {
    const size_t block = queue_.limits().block_bytes;
    const size_t most = std::array<size_t, 4>{block, 16 * kKiB, 128 * kKiB, kMiB}[random_() % 4];
    const uint64_t kind = random_() % 16;
    const Opcode opcode = kind == 0 ? Opcode::flush : kind < 8 ? Opcode::write : Opcode::read;
    const size_t blocks = std::min<size_t>(most, queue_.limits().max_transfer_bytes) / block;
    const size_t size = opcode == Opcode::flush ? 0 : (1 + random_() % blocks) * block;
    const uint64_t offset = random_() % ((model_.size() - size) / block + 1) * block;
    for (const auto& [other, memory] : flights_) {
      const bool overlaps = offset < other.offset_bytes + other.data.size() && other.offset_bytes < offset + size;
      if (overlaps && (opcode == Opcode::write || other.opcode == Opcode::write)) return false;
    }

    Flight& flight = flights_.emplace_back(Flight{.memory = Bytes(size + 2 * kGuardBytes, kGuard)});
    flight.command = {opcode, offset, std::span(flight.memory).subspan(1 + random_() % kGuardBytes, size), &flight};
    if (opcode == Opcode::write) {
      const size_t source = random_() % (noise_.size() - size);
      std::memcpy(flight.command.data.data(), &noise_[source], size);
      std::memcpy(&model_[offset], &noise_[source], size);
    }
    queue_.submit(flight.command);
    return true;
  }

  void check(const fabric::Completion& completion) {
    const auto flight = std::ranges::find(flights_, completion.tag, [](Flight& each) { return each.command.tag; });
    REQUIRE(flight != flights_.end());
    REQUIRE(completion.cause.empty());
    REQUIRE(completion.outcome == Outcome::done);
    const std::span<std::byte> data = flight->command.data;
    REQUIRE(same(data, std::span(model_).subspan(flight->command.offset_bytes, data.size())));
    REQUIRE(*(data.data() - 1) == kGuard);
    REQUIRE(*(data.data() + data.size()) == kGuard);
    flights_.erase(flight);
  }

  fabric::Queue& queue_;
  std::mt19937_64 random_;
  Bytes model_;
  const Bytes noise_ = random_bytes(2 * kMiB, 99);
  std::list<Flight> flights_;
};

}  // namespace

void check_conformance(const fabric::Address& address, const std::filesystem::path& backing, uint32_t block_bytes,
                       int random_commands) {
  INFO(address.url());
  Bytes memory;  // Outlives the queue, for the sections that leave commands in flight.
  auto queue = fabric::connect(address, {.depth = 16, .connect_timeout = std::chrono::seconds(30)});
  const fabric::Limits limits = queue->limits();
  // Two paths to one namespace write different bytes, so that neither passes on what the other left.
  const uint64_t seed = std::hash<std::string>()(address.url());

  SECTION("limits come from the device") {
    CHECK(limits.capacity_bytes == static_cast<uint64_t>(std::ifstream(backing, std::ios::ate).tellg()));
    CHECK(limits.block_bytes == block_bytes);
    CHECK(limits.depth == 16);
    CHECK(limits.max_transfer_bytes == kMiB);
    CHECK(queue->controller().host_nqn.empty() == (address.transport == fabric::Transport::block));
  }

  SECTION("flushed bytes are on the device, up to its last block") {
    Bytes data = random_bytes(2 * kMiB + block_bytes, seed);
    const uint64_t offset = limits.capacity_bytes - data.size();
    fabric::run(*queue, {Opcode::write, offset, data});
    fabric::run(*queue, {Opcode::flush});
    CHECK(same(read_file(backing, offset, data.size()), data));
    CHECK(same(read_back(*queue, offset, data.size()), data));
  }

  SECTION("a command past the end fails, and the queue goes on") {
    for (const Opcode opcode : {Opcode::read, Opcode::write}) {
      for (const size_t size : {size_t{2} * block_bytes, 256 * kKiB}) {
        memory.resize(size);
        const auto completion = perform(*queue, {opcode, limits.capacity_bytes - block_bytes, memory});
        CHECK(completion.outcome == Outcome::failed);
        CHECK_THAT(completion.cause, has_text(address.url()));
      }
    }
    CHECK_NOTHROW(read_back(*queue, 0, block_bytes));
    CHECK_THROWS_WITH(read_back(*queue, 1, block_bytes), has_text("whole blocks"));
  }

  SECTION("deallocating blocks leaves their neighbours, and gives a file's back") {
    Bytes bytes = random_bytes(3 * kMiB, 7);
    fabric::run(*queue, {Opcode::write, 0, bytes});
    fabric::run(*queue, {Opcode::flush});
    REQUIRE(queue->limits().can_deallocate);
    fabric::run(*queue, {.opcode = Opcode::deallocate, .offset_bytes = kMiB, .deallocated_bytes = kMiB});
    // Zeroes are not promised, but every device here is a file in the end.
    std::fill_n(&bytes[kMiB], kMiB, std::byte{0});
    CHECK(same(read_back(*queue, 0, bytes.size()), bytes));
  }

  SECTION("a write may come from read-only memory") {
    const Bytes data = random_bytes(256 * kKiB, seed);
    void* pages = mmap(nullptr, data.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(pages != MAP_FAILED);
    std::memcpy(pages, data.data(), data.size());
    REQUIRE(mprotect(pages, data.size(), PROT_READ) == 0);
    fabric::run(*queue, {Opcode::write, 0, {static_cast<std::byte*>(pages), data.size()}});
    munmap(pages, data.size());
    CHECK(same(read_back(*queue, 0, data.size()), data));
  }

  SECTION("an idle queue's descriptor goes quiet") {
    read_back(*queue, 0, kMiB);
    Completions completions;
    CHECK(eventually([&] {
      queue->poll(completions);
      return !platform::wait_for(queue->descriptor(), POLLIN, platform::Clock::now());
    }));
    CHECK(completions.empty());
  }

  SECTION("closing with commands in flight leaves the device usable") {
    memory.resize(4 * kMiB);
    for (size_t at = 0; at < memory.size(); at += kMiB) queue->submit({Opcode::read, at, {&memory[at], kMiB}});
    Completions completions;
    queue->poll(completions);
    queue.reset();
    const Bytes untouched(memory.size(), kGuard);
    memory = untouched;
    queue = fabric::connect(address, {.depth = 1, .connect_timeout = std::chrono::seconds(30)});
    CHECK_NOTHROW(read_back(*queue, 0, kMiB));
    CHECK(same(memory, untouched));
  }

  SECTION("random commands agree with a byte array") { RandomLoad(*queue, 1).run(random_commands); }
}

}  // namespace crowfly::test
