// The target against a host that the test plays.

#include <random>

#include "test/sdk/fabric/raw_peer.h"
#include "test/sdk/fabric/served_file.h"
#include "test/support/bytes.h"
#include "test/support/catch.h"

namespace crowfly::test {
namespace {

using tcp::Fault;
using tcp::PduType;

constexpr uint64_t kBlocks = ServedFile::kBytes / 4096;

nvme::Capsule read_of(uint64_t first, uint32_t count) { return nvme::transfer_command(nvme_cmd_read, 1, first, count); }
nvme::Capsule write_of(uint64_t first, uint32_t count) {
  return nvme::transfer_command(nvme_cmd_write, 1, first, count);
}

Bytes data_pdu(uint16_t id, uint16_t tag, uint32_t offset, const Bytes& data) {
  const auto length = static_cast<uint32_t>(data.size());
  return pdu_bytes(
      tcp::TransferPdu{tcp::header_for<tcp::TransferPdu>(PduType::host_data, length), id, tag, offset, length}, data);
}

void check_terminated(const RawSocket& host, Fault fault) {
  const auto pdu = struct_at<tcp::TerminationPdu>(host.receive());
  CHECK(pdu.header.type == PduType::target_termination);
  CHECK(pdu.fault == fault);
  CHECK(host.receive().empty());
}

// A second I/O queue on the controller of a well-behaved host.
struct RawQueue {
  RawQueue() { REQUIRE(host.connect(queue->controller(), 2).status() == 0); }

  bool is_blank() const { return same(read_back(*queue, 0, 256 * kKiB), Bytes(256 * kKiB)); }

  ServedFile served;
  std::unique_ptr<fabric::Queue> queue = fabric::connect(served.over_tcp);
  RawHost host{served.over_tcp, 7};
};

}  // namespace

TEST_CASE_METHOD(RawQueue, "a write may come in pieces, and a read is aligned and answered as the host asked") {
  const Bytes data = random_bytes(8192, 1);
  host.submit(write_of(1, 2), {}, 8192);
  const auto request = struct_at<tcp::TransferPdu>(host.receive());
  CHECK(request.header.type == PduType::ready_to_transfer);
  CHECK(request.length == 8192);
  host.send(data_pdu(0, request.tag, 0, {data.begin(), data.begin() + 100}));
  host.send(data_pdu(0, request.tag, 100, {data.begin() + 100, data.end()}));
  CHECK(host.response().status() == 0);

  host.submit(read_of(1, 2), {}, 8192);
  const Bytes pdu = host.receive();
  CHECK(struct_at<tcp::Header>(pdu).flags == tcp::kLastData);
  CHECK(struct_at<tcp::Header>(pdu).data_offset == 32);
  CHECK(same(std::span(pdu).subspan(32), data));
  const nvme::Response response = host.response();
  CHECK(response.status() == 0);
  CHECK(response.queue_id == 2);
  CHECK(response.queue_head == 3);
}

TEST_CASE_METHOD(RawQueue, "a bad command gets its status, and changes nothing") {
  const Bytes block = random_bytes(4096, 1);
  CHECK(host.ask(write_of(kBlocks, 1), block).status() == NVME_SC_LBA_RANGE);
  CHECK(host.ask(write_of(uint64_t{1} << 52, 1), block).status() == NVME_SC_LBA_RANGE);
  CHECK(host.ask(write_of(UINT64_MAX, 2), {}, 8192).status() == NVME_SC_LBA_RANGE);
  CHECK(host.ask(read_of(kBlocks - 1, 2), {}, 8192).status() == NVME_SC_LBA_RANGE);
  CHECK(host.ask(read_of(0, 257), {}, 257 * 4096).status() == NVME_SC_INVALID_FIELD);
  CHECK(host.ask(read_of(0, 1), block).status() == NVME_SC_INVALID_FIELD);
  CHECK(host.ask(read_of(0, 1), {}, 8192).status() == NVME_SC_SGL_INVALID_DATA);
  CHECK(host.ask(write_of(0, 2), block).status() == NVME_SC_SGL_INVALID_DATA);
  CHECK(host.ask(write_of(0, 1), random_bytes(8192, 1)).status() == NVME_SC_SGL_INVALID_DATA);
  CHECK(host.ask(nvme::transfer_command(nvme_cmd_write, 2, 0, 1), block).status() == NVME_SC_INVALID_NS);
  CHECK(host.ask({.opcode = nvme_cmd_flush, .nsid = 2}).status() == NVME_SC_INVALID_NS);
  CHECK(host.ask(nvme::transfer_command(nvme_cmd_write_zeroes, 1, 0, 1)).status() == NVME_SC_INVALID_OPCODE);
  CHECK(host.connect(queue->controller(), 3).status() == NVME_SC_CMD_SEQ_ERROR);
  CHECK(is_blank());
  CHECK(std::filesystem::file_size(served.path) == ServedFile::kBytes);
}

TEST_CASE_METHOD(RawQueue, "a malformed PDU ends its connection alone, and changes nothing") {
  host.submit(write_of(0, 2), {}, 8192);
  const uint16_t tag = struct_at<tcp::TransferPdu>(host.receive()).tag;
  const Bytes block = random_bytes(4096, 1);
  const auto command = [](tcp::Header header) { return pdu_bytes(tcp::CommandPdu{header, write_of(0, 1)}); };
  const std::vector<std::pair<Bytes, Fault>> cases{
      {data_pdu(1, tag, 0, block), Fault::out_of_sequence},
      {data_pdu(0, tag + 1, 0, block), Fault::out_of_sequence},
      {data_pdu(0, tag, 4096, block), Fault::data_out_of_range},
      {data_pdu(0, tag, 0, random_bytes(12288, 1)), Fault::data_out_of_range},
      {data_pdu(0, tag, 0, {}), Fault::data_out_of_range},
      {pdu_bytes(tcp::TransferPdu{{PduType::host_data, 0, 24, 24, 28}, 0, tag, 0, 4096}, block), Fault::invalid_header},
      {command({PduType::command, 0, 72, 0, 72}), Fault::out_of_sequence},
      {command({PduType::command, 0, 72, 72, 0xFFFFFFFF}), Fault::data_limit_exceeded},
      {command({PduType::command, 0, 72, 8, 4096}), Fault::invalid_header},
      {command({PduType::command, 0, 72, 200, 100}), Fault::invalid_header},
      {command({PduType::command, 0, 72, 0, 8}), Fault::invalid_header},
      {command({PduType::command, 0, 24, 0, 72}), Fault::invalid_header},
      {command({PduType::command, 1, 72, 0, 72}), Fault::invalid_header},
      {command({PduType::response, 0, 72, 0, 72}), Fault::invalid_header},
  };
  const size_t index = GENERATE_COPY(range(size_t{0}, cases.size()));
  INFO(index);
  host.send(cases[index].first);
  check_terminated(host, cases[index].second);
  CHECK(is_blank());
}

TEST_CASE_METHOD(RawQueue, "a host cannot leave more writes open than its queue holds") {
  for (uint16_t id = 0; id <= nvme::kAdminEntries; ++id) {
    nvme::Capsule write = write_of(0, 1);
    write.id = id;
    host.submit(write, {}, 4096);
    if (id < nvme::kAdminEntries) REQUIRE(struct_at<tcp::Header>(host.receive()).type == PduType::ready_to_transfer);
  }
  check_terminated(host, Fault::out_of_sequence);
}

TEST_CASE_METHOD(RawQueue, "a host that hangs up in the middle of large reads does no harm") {
  for (int count = 0; count < 16; ++count) host.submit(read_of(0, 256), {}, kMiB);
  host.receive();
  host.close();
  CHECK(eventually([&] { return RawHost(served.over_tcp).connect(queue->controller(), 2).status() == 0; }));
  CHECK(is_blank());
}

TEST_CASE_METHOD(RawQueue, "a host that stops reading holds up nobody, nor the target's end") {
  for (int count = 0; count < 31; ++count) host.submit(read_of(0, 256), {}, kMiB);
  CHECK(is_blank());
  served.target.reset();
  CHECK_THAT(await_failure(*queue), has_text("connection"));
}

TEST_CASE("nothing is served before a greeting and a Connect") {
  const ServedFile served;
  const RawSocket browser(served.over_tcp);
  browser.send(std::as_bytes(std::span("GET / HTTP/1.1\r\n\r\n")));
  check_terminated(browser, Fault::out_of_sequence);

  const RawHost host(served.over_tcp);
  CHECK(host.ask(write_of(0, 1), Bytes(4096)).status() == NVME_SC_CMD_SEQ_ERROR);
  CHECK(host.ask(nvme::connect_command(0, 32, 0), Bytes(512)).status() == NVME_SC_SGL_INVALID_DATA);
  CHECK(host.connect({"nqn.me", 1}, 0).result == nvme::kBadControllerId);
  CHECK(host.connect({std::string(256, 'n'), nvme::kAnyController}, 0).result == nvme::kBadHostNqn);
  CHECK(host.connect({"nqn.me", nvme::kAnyController}, 0, UINT32_MAX).result == nvme::kBadKeepAlive);
}

TEST_CASE("damaged commands never stop the target or let a reader write") {
  const ServedFile served({.admit = [](std::string_view, std::string_view) { return target::Access::read; }});
  const auto queue = fabric::connect(served.over_tcp);
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    const RawHost host(served.over_tcp);
    const bool is_admin = round % 3 == 0;
    REQUIRE(eventually([&] {
      return (is_admin ? host.connect({"nqn.me", nvme::kAnyController}, 0) : host.connect(queue->controller(), 2))
                 .status() == 0;
    }));
    if (is_admin) host.ask(nvme::set_property_command(NVME_REG_CC, nvme::kEnabledConfiguration));
    tcp::CommandPdu pdu{tcp::header_for<tcp::CommandPdu>(PduType::command, 4096),
                        is_admin ? nvme::identify_command(NVME_IDENTIFY_CNS_NS, 1) : write_of(0, 1)};
    pdu.capsule.sgl = {.length = 4096, .type = nvme::SglType::in_capsule};
    Bytes bytes = pdu_bytes(pdu, random_bytes(4096, round));
    for (int count = 0; count < 3; ++count) bytes[random() % sizeof pdu] ^= std::byte(1 << random() % 8);
    host.send(bytes);
    shutdown(host.descriptor(), SHUT_WR);
    while (!host.receive().empty()) continue;
  }
  CHECK(same(read_back(*queue, 0, ServedFile::kBytes), Bytes(ServedFile::kBytes)));
}

}  // namespace crowfly::test
