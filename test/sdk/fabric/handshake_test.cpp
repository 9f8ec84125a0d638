#include "test/sdk/fabric/relay.h"
#include "test/support/bytes.h"
#include "test/support/catch.h"

namespace crowfly::test {
namespace {

using namespace std::chrono_literals;
using tcp::PduType;

template <class Struct>
void change(Bytes& pdu, size_t offset, const std::function<void(Struct&)>& edit) {
  auto value = struct_at<Struct>(pdu, offset);
  edit(value);
  std::memcpy(&pdu[offset], &value, sizeof value);
}

template <class Page>
Relay::Edit on_identify(const std::function<void(Page&)>& edit) {
  const uint32_t subject = std::is_same_v<Page, nvme_id_ns> ? NVME_IDENTIFY_CNS_NS : NVME_IDENTIFY_CNS_CTRL;
  return [=](const nvme::Capsule& command, Bytes& pdu) {
    if (command.opcode != nvme_admin_identify || command.dword10 != subject) return;
    change(pdu, sizeof(tcp::TransferPdu), edit);
  };
}

Relay::Edit on_greeting(const std::function<void(tcp::InitializePdu&)>& edit) {
  return [=](const nvme::Capsule&, Bytes& pdu) {
    if (struct_at<tcp::Header>(pdu).type == PduType::initialize_response) change(pdu, 0, edit);
  };
}

}  // namespace

TEST_CASE("limits are read from the target") {
  Relay relay({}, on_identify<nvme_id_ctrl>([](nvme_id_ctrl& page) {
                page.mdts = 5;
                page.maxcmd = 7;
                page.ioccsz = (64 + 4096) / 16;
              }));
  CHECK(relay.queue().limits().max_transfer_bytes == 128 * kKiB);
  CHECK(relay.queue().limits().depth == 7);
  Bytes data(8192);
  const nvme::Capsule small = relay.start({Opcode::write, 0, std::span(data).first(4096)});
  const nvme::Capsule large = relay.start({Opcode::write, 0, data});
  CHECK(small.sgl.type == nvme::SglType::in_capsule);
  CHECK(large.sgl.type == nvme::SglType::transport);
}

TEST_CASE("a target that claims no transfer limit still gets at most 1 MiB") {
  Relay relay({}, on_identify<nvme_id_ctrl>([](nvme_id_ctrl& page) { page.mdts = 0; }));
  CHECK(relay.queue().limits().max_transfer_bytes == kMiB);
}

TEST_CASE("the depth is lowered to the target's queue size") {
  CHECK(fabric::connect(ServedFile().over_tcp, {.depth = 5000})->limits().depth == 255);
}

TEST_CASE("written data follows the target's alignment, PDU size and tag") {
  Relay relay({}, on_greeting([](tcp::InitializePdu& greeting) {
                greeting.alignment = 15;
                greeting.limit = 8192;
              }));
  Bytes data = random_bytes(128 * kKiB, 1);
  const uint16_t id = relay.start({Opcode::write, 0, data}).id;
  relay.io().send(
      pdu_bytes(tcp::TransferPdu{tcp::header_for<tcp::TransferPdu>(PduType::ready_to_transfer), id, 77, 0, 20480}));
  Completions none;
  poll_until(relay.queue(), none,
             [&] { return platform::wait_for(relay.io().descriptor(), POLLIN, platform::Clock::now()); });
  for (const uint32_t offset : {0, 8192, 16384}) {
    const Bytes bytes = relay.io().receive();
    const auto pdu = struct_at<tcp::TransferPdu>(bytes);
    CHECK(pdu.tag == 77);
    CHECK(pdu.offset == offset);
    CHECK(pdu.header.data_offset == 64);
    CHECK(pdu.header.flags == (offset == 16384 ? tcp::kLastData : 0));
    CHECK(same(std::span(bytes).subspan(64), std::span(data).subspan(offset, offset == 16384 ? 4096 : 8192)));
  }
}

TEST_CASE("a namespace that cannot be used is refused with the reason") {
  const auto connect_with = [](const std::function<void(nvme_id_ns&)>& edit) { Relay({}, on_identify(edit)); };
  CHECK_THROWS_WITH(connect_with([](nvme_id_ns& page) { page = {}; }), has_text("no active namespace 1"));
  CHECK_THROWS_WITH(connect_with([](nvme_id_ns& page) { page.lbaf[0].ms = 8; }), has_text("metadata"));
  CHECK_THROWS_WITH(connect_with([](nvme_id_ns& page) { page.dps = 1; }), has_text("protection information"));
  CHECK_THROWS_WITH(connect_with([](nvme_id_ns& page) { page.lbaf[0].ds = 13; }), has_text("512 to 4096"));
  CHECK_THROWS_WITH(connect_with([](nvme_id_ns& page) { page.flbas = 3; }), has_text("512 to 4096"));
  CHECK_THROWS_WITH(connect_with([](nvme_id_ns& page) { page.nsze = UINT64_MAX; }), has_text("impossible size"));
}

TEST_CASE("a bad greeting is refused") {
  const auto connect_with = [](const std::function<void(tcp::InitializePdu&)>& edit) { Relay({}, on_greeting(edit)); };
  CHECK_THROWS_WITH(connect_with([](tcp::InitializePdu& pdu) { pdu.digests = 1; }), has_text("digests"));
  CHECK_THROWS_WITH(connect_with([](tcp::InitializePdu& pdu) { pdu.limit = 0; }), has_text("malformed greeting"));
  CHECK_THROWS_WITH(connect_with([](tcp::InitializePdu& pdu) { pdu.alignment = 32; }), has_text("malformed greeting"));
}

TEST_CASE("connecting to the wrong thing names the address and the cause") {
  Listener listener;
  const fabric::Address address = listener.address();
  SECTION("silence") {
    CHECK_THROWS_WITH(fabric::connect(address, {.connect_timeout = 50ms}), has_text(address.url() + ": timed out"));
  }
  SECTION("a web server") {
    auto connecting = std::async(std::launch::async, fabric::connect, address, fabric::ConnectOptions{});
    const RawSocket server = listener.accept();
    server.send(std::as_bytes(std::span("HTTP/1.1 400 Bad Request\r\n\r\n")));
    CHECK_THROWS_WITH(connecting.get(), has_text("does not answer as an NVMe/TCP target"));
  }
  SECTION("a port that does not listen") {
    shutdown(listener.socket.get(), SHUT_RDWR);
    CHECK_THROWS_WITH(fabric::connect(address), has_text("connection refused"));
  }
  SECTION("RDMA, which loopback does not have") {
    fabric::Address over_rdma = address;
    over_rdma.transport = fabric::Transport::rdma;
    CHECK_THROWS_WITH(fabric::connect(over_rdma), has_text(over_rdma.url() + ": "));
  }
}

TEST_CASE("a wrong subsystem or namespace is named") {
  ServedFile served;
  served.over_tcp.nsid = 2;
  CHECK_THROWS_WITH(fabric::connect(served.over_tcp), has_text("namespace 2"));
  served.over_tcp.nqn = "nqn.other";
  CHECK_THROWS_WITH(fabric::connect(served.over_tcp), has_text("no subsystem nqn.other"));
}

TEST_CASE("host NQNs are random unless given") {
  const ServedFile served;
  const std::string first = fabric::connect(served.over_tcp)->controller().host_nqn;
  CHECK_THAT(first,
             Catch::Matchers::Matches(
                 "nqn.2014-08.org.nvmexpress:uuid:[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}"));
  CHECK(fabric::connect(served.over_tcp)->controller().host_nqn != first);
  CHECK(fabric::connect(served.over_tcp, {.host_nqn = "nqn.me"})->controller().host_nqn == "nqn.me");
  CHECK_THROWS_WITH(fabric::connect(served.over_tcp, {.host_nqn = std::string(300, 'n')}), has_text("223"));
}

}  // namespace crowfly::test
