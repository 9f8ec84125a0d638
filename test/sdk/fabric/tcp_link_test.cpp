// Our host against a target that the test plays.

#include <random>

#include "test/sdk/fabric/relay.h"
#include "test/support/bytes.h"
#include "test/support/catch.h"

namespace crowfly::test {
namespace {

using namespace std::chrono_literals;
using tcp::PduType;

constexpr uint8_t kFinal = tcp::kLastData | tcp::kSuccess;
constexpr std::byte kGuard{0xA5};

tcp::TransferPdu data_header(uint16_t id, uint32_t offset, uint32_t length, uint8_t flags, uint8_t alignment = 0) {
  return {tcp::header_for<tcp::TransferPdu>(PduType::target_data, length, alignment, flags), id, 0, offset, length};
}

Bytes data_pdu(uint16_t id, uint32_t offset, uint32_t length, uint8_t flags) {
  return pdu_bytes(data_header(id, offset, length, flags), Bytes(length));
}

Bytes request_pdu(uint16_t id, uint32_t offset, uint32_t length) {
  return pdu_bytes(
      tcp::TransferPdu{tcp::header_for<tcp::TransferPdu>(PduType::ready_to_transfer), id, 0, offset, length});
}

Bytes response_pdu(uint16_t id, nvme::Status status = 0) {
  return pdu_bytes(tcp::ResponsePdu{tcp::header_for<tcp::ResponsePdu>(PduType::response),
                                    {.id = id, .status_field = static_cast<uint16_t>(status << 1)}});
}

Bytes operator+(Bytes left, const Bytes& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

// A read of 8 KiB between guards and a write of 128 KiB, both in flight.
struct TwoCommands {
  bool guards_are_whole() const {
    const Bytes guard(8192, kGuard);
    return same(std::span(memory).first(8192), guard) && same(std::span(memory).last(8192), guard) &&
           same(written, random_bytes(written.size(), 1));
  }

  Bytes memory = Bytes(3 * 8192, kGuard);
  Bytes written = random_bytes(128 * kKiB, 1);
  Relay relay;
  uint16_t read = relay.start({Opcode::read, 0, std::span(memory).subspan(8192, 8192)}).id;
  uint16_t write = relay.start({Opcode::write, 0, written}).id;
};

}  // namespace

TEST_CASE_METHOD(TwoCommands, "a diverted read completes, and touches its buffer no more") {
  const Bytes pdu = data_pdu(read, 0, 8192, kFinal);
  const size_t arrived = GENERATE(0U, 10U, 24U, 1000U);
  Completions completions;
  if (arrived > 0) relay.io().send(Bytes(pdu.begin(), pdu.begin() + arrived));
  poll_until(relay.queue(), completions, [&] { return arrived <= 24 || memory[8192] != kGuard; });
  REQUIRE(relay.queue().divert_reads(nullptr));
  std::ranges::fill(memory, kGuard);
  relay.io().send(Bytes(pdu.begin() + arrived, pdu.end()));
  CHECK(await(relay.queue(), 1).front().outcome == Outcome::done);
  CHECK(same(memory, Bytes(memory.size(), kGuard)));
}

TEST_CASE("a read lands whole, and nowhere else, at every offset just past a page boundary") {
  const ServedFile served;
  const auto queue = fabric::connect(served.over_tcp);
  Bytes data = random_bytes(kMiB, 3);
  fabric::run(*queue, {Opcode::write, 0, data});
  Bytes memory(kMiB + 3 * 4096);
  const size_t boundary = 8192 - reinterpret_cast<uintptr_t>(memory.data()) % 4096;
  for (size_t skew = 0; skew <= 33; ++skew) {
    CAPTURE(skew);
    std::memset(memory.data(), std::to_integer<int>(kGuard), memory.size());
    Bytes expected = memory;
    std::memcpy(&expected[boundary + skew], data.data(), kMiB);
    fabric::run(*queue, {Opcode::read, 0, std::span(memory).subspan(boundary + skew, kMiB)});
    REQUIRE(same(memory, expected));
  }
}

TEST_CASE("a forked child does not keep its parent's controller") {
  const ServedFile served;
  CHECK(controller_goes_with_its_process(served.over_tcp, served.over_tcp));
}

TEST_CASE("a stop ends a connection attempt that hangs") {
  const Listener listener;
  std::stop_source stop;
  const fabric::ConnectOptions options{.connect_timeout = 1h, .stop = stop.get_token()};
  auto connecting = std::async(std::launch::async, fabric::connect, listener.address(), options);
  const RawSocket silent = listener.accept();
  stop.request_stop();
  CHECK_THROWS_WITH(connecting.get(), has_text("cancelled"));
}

TEST_CASE_METHOD(TwoCommands, "a target that breaks the protocol breaks the queue, and no memory") {
  const auto with_header = [&](tcp::Header header) { return pdu_bytes(tcp::TransferPdu{header, read, 0, 0, 8192}); };
  const std::vector<std::pair<Bytes, std::string>> cases{
      {data_pdu(read, 0, 8196, kFinal), "outside the command's buffer"},
      {data_pdu(read, 0xFFFFF000, 8192, kFinal), "outside the command's buffer"},
      {data_pdu(read, 0, 4096, 0) + data_pdu(read, 4096, 8192, kFinal), "outside the command's buffer"},
      {data_pdu(read, 0, 4096, 0) + data_pdu(read, 0, 4096, kFinal), "overlaps"},
      {data_pdu(read, 4096, 4096, kFinal), "leaves a gap"},
      {data_pdu(read, 0, 4096, kFinal), "short transfer"},
      {data_pdu(read, 0, 4096, 0) + response_pdu(read), "short transfer"},
      {data_pdu(read, 0, 8192, tcp::kSuccess), "success before the last data"},
      {data_pdu(read, 0, 4096, tcp::kLastData) + data_pdu(read, 4096, 4096, kFinal), "expects none"},
      {data_pdu(write, 0, 4096, 0), "expects none"},
      {data_pdu(read + 1024, 0, 8192, kFinal), "not in flight"},
      {response_pdu(5), "not in flight"},
      {response_pdu(0xFFFF), "not in flight"},
      {response_pdu(read), "short transfer"},
      {response_pdu(write), "short transfer"},
      {request_pdu(read, 0, 4096), "not due"},
      {request_pdu(write, 0, 256 * kKiB), "outside the command's buffer"},
      {request_pdu(write, 0, 0), "outside the command's buffer"},
      {request_pdu(write, 0, 4096) + request_pdu(write, 4096, 4096), "not due"},
      {request_pdu(write, 0, 128 * kKiB) + response_pdu(write), "still being sent"},
      {with_header({PduType::target_data, kFinal, 24, 24, 24 + 4096}), "lengths disagree"},
      {with_header({PduType::target_data, kFinal, 24, 8, 8 + 8192}), "lengths disagree"},
      {with_header({PduType::target_data, kFinal, 200, 24, 24 + 8192}), "malformed PDU header"},
      {with_header({PduType::target_data, kFinal | 1, 24, 24, 24 + 8192}), "malformed PDU header"},
      {with_header({PduType::response, 0, 24, 0, 4096}), "wrong length"},
      {with_header({PduType::command, 0, 24, 0, 24}), "unexpected type"},
      {with_header({PduType::target_termination, 0, 24, 0, 24}), "fatal error"},
  };
  const size_t index = GENERATE_COPY(range(size_t{0}, cases.size()));
  INFO(index);
  relay.io().send(cases[index].first);
  const Completions completions = await(relay.queue(), 2);
  CHECK_THAT(relay.queue().failure(), has_text(cases[index].second));
  CHECK(completions.size() == 2);
  for (const auto& completion : completions) CHECK(completion.outcome == Outcome::unknown);
  CHECK(guards_are_whole());
}

TEST_CASE_METHOD(TwoCommands, "no damage to a header lets the target write outside the buffer") {
  const int seed = GENERATE(range(0, 60));
  INFO(seed);
  std::mt19937 random(seed);
  Bytes stream = data_pdu(read, 0, 4096, 0) + data_pdu(read, 4096, 4096, kFinal) + request_pdu(write, 0, 4096);
  for (int count = 0; count < 2; ++count)
    stream[random() % 3 * (24 + 4096) + random() % 24] ^= std::byte(1 << random() % 8);
  relay.io().send(stream);
  shutdown(relay.io().descriptor(), SHUT_WR);
  CHECK(await(relay.queue(), 2).size() == 2);
  CHECK(guards_are_whole());
}

TEST_CASE_METHOD(TwoCommands, "a read may come in padded pieces, cut anywhere, with or without a response") {
  const bool has_response = GENERATE(false, true);
  const size_t step = GENERATE(7, 1000, 100'000);
  const Bytes data = random_bytes(8192, 2);
  const Bytes stream =
      pdu_bytes(data_header(read, 0, 100, 0, 31), Bytes(128 - 24) + Bytes(data.begin(), data.begin() + 100)) +
      pdu_bytes(data_header(read, 100, 8092, has_response ? tcp::kLastData : kFinal),
                Bytes(data.begin() + 100, data.end())) +
      (has_response ? response_pdu(read) : Bytes());
  Completions completions;
  for (size_t at = 0; at < stream.size(); at += step) {
    REQUIRE(completions.empty());
    relay.io().send(std::span(stream).subspan(at, std::min(step, stream.size() - at)));
    relay.queue().poll(completions);
  }
  poll_until(relay.queue(), completions, [&] { return !completions.empty(); });
  CHECK(completions.front().outcome == Outcome::done);
  CHECK(same(std::span(memory).subspan(8192, 8192), data));
  CHECK(guards_are_whole());
}

TEST_CASE_METHOD(TwoCommands, "an error ends one command, and says what it was") {
  relay.io().send(response_pdu(read, nvme::media_status(NVME_SC_READ_ERROR)) +
                  response_pdu(write, NVME_SC_CAP_EXCEEDED));
  const Completions completions = await(relay.queue(), 2);
  CHECK(completions[0].outcome == Outcome::failed);
  CHECK_THAT(completions[0].cause, has_text("read of 8192 bytes at offset 0 failed: Unrecovered Read Error"));
  CHECK(completions[1].outcome == Outcome::no_space);
  CHECK(relay.queue().failure().empty());
}

TEST_CASE_METHOD(TwoCommands, "a path that goes on standby is left only once every command is answered") {
  relay.io().send(response_pdu(read, nvme::path_status(NVME_SC_ANA_INACCESSIBLE)));
  Completions none;
  platform::wait_for(relay.queue().descriptor(), POLLIN, patience());
  relay.queue().poll(none);
  relay.queue().submit({Opcode::flush});
  relay.queue().poll(none);
  CHECK(none.empty());
  CHECK(relay.queue().failure().empty());

  relay.io().send(response_pdu(write, nvme::path_status(NVME_SC_ANA_TRANSITION)));
  for (const auto& completion : await(relay.queue(), 3)) CHECK(completion.outcome == Outcome::declined);
  CHECK_THAT(relay.queue().failure(), has_text("standby"));
}

TEST_CASE_METHOD(TwoCommands, "a repeated response cannot complete the slot's next command") {
  relay.io().send(data_pdu(read, 0, 8192, kFinal));
  await(relay.queue(), 1);
  relay.start({Opcode::flush});
  relay.io().send(response_pdu(read));
  CHECK_THAT(await_failure(relay.queue()), has_text("not in flight"));
}

TEST_CASE_METHOD(TwoCommands, "a cut connection keeps what had arrived, and completes all else as unknown") {
  relay.io().send(data_pdu(read, 0, 8192, kFinal));
  (GENERATE(true, false) ? relay.io() : relay.admin()).close();
  const Completions completions = await(relay.queue(), 2);
  CHECK(completions[0].outcome == Outcome::done);
  CHECK(completions[1].outcome == Outcome::unknown);
  CHECK_THAT(completions[1].cause, has_text("connection"));

  relay.queue().submit({Opcode::flush});
  CHECK(platform::wait_for(relay.queue().descriptor(), POLLIN, patience()));
  CHECK(await(relay.queue(), 1).front().cause == relay.queue().failure());
  CHECK_FALSE(platform::wait_for(relay.queue().descriptor(), POLLIN, platform::Clock::now()));
}

TEST_CASE("a silent target times a command out, and not early") {
  Relay relay({.command_timeout = 100ms});
  const auto start = platform::Clock::now();
  const auto completion = perform(relay.queue(), {Opcode::flush});
  CHECK(platform::Clock::now() - start >= 100ms);
  CHECK(completion.outcome == Outcome::unknown);
  CHECK_THAT(completion.cause, has_text("flush timed out after 100 ms"));
}

TEST_CASE("a silent target breaks an idle queue") {
  Relay relay({.keep_alive_timeout = 600ms});
  CHECK_THAT(await_failure(relay.queue()), has_text("keep-alive timed out"));
  CHECK(struct_at<tcp::CommandPdu>(relay.admin().receive()).capsule.opcode == nvme_admin_keep_alive);
}

TEST_CASE("time in which the process did not run is no timeout") {
  Relay relay({.command_timeout = 40ms});
  const uint16_t id = relay.start({Opcode::flush}).id;
  std::this_thread::sleep_for(120ms);  // The stop itself.
  Completions completions;
  relay.queue().poll(completions);
  CHECK(completions.empty());
  relay.io().send(response_pdu(id));
  CHECK(await(relay.queue(), 1).front().outcome == Outcome::done);
}

}  // namespace crowfly::test
