// What a target sends to our NVMe/TCP host, from its greeting on, while reads and writes are in flight.

#include <sys/socket.h>

#include "sdk/fabric/nvme/link.h"
#include "test/fuzz/pdus.h"

namespace crowfly::fuzz {
namespace {

using namespace fabric;
using tcp::PduType;

constexpr uint32_t kInCapsuleBytes = 512;
constexpr char kUnread = '.';

struct Request {
  nvme_io_opcode opcode;
  size_t bytes;
};
// By command id. The last is too long for its capsule, so the target must ask for the data.
constexpr std::array<Request, 5> kRequests{
    {{nvme_cmd_read, 32}, {nvme_cmd_read, 512}, {nvme_cmd_flush, 0}, {nvme_cmd_write, 64}, {nvme_cmd_write, 9'000}}};
constexpr uint16_t kLongWrite = 4;

struct Result {
  std::vector<std::pair<uint16_t, nvme::Status>> replies;
  std::vector<std::vector<char>> buffers;
  std::string failure;
  std::string sent;

  bool operator==(const Result&) const = default;
};

std::string_view written_by(size_t id) { return pattern().substr(id, kRequests.at(id).bytes); }

void submit_all(Link& link, size_t count, Result& result) {
  for (size_t id = 0; id < count; ++id) {
    const auto [opcode, bytes] = kRequests[id];
    auto& buffer = result.buffers.emplace_back(bytes, kUnread);
    if (opcode == nvme_cmd_write) written_by(id).copy(buffer.data(), bytes);
    link.send({.opcode = static_cast<uint8_t>(opcode), .id = static_cast<uint16_t>(id)},
              std::as_writable_bytes(std::span(buffer)));
  }
}

Result converse(std::string_view greeting, const std::vector<std::string_view>& pieces, size_t commands) {
  static platform::PollSet set;
  auto [ours, theirs] = socket_pair(SOCK_STREAM | SOCK_NONBLOCK);
  Result result;
  std::vector<Reply> replies;
  try {
    send_whole(theirs, greeting);
    const auto link = open_tcp_link(
        std::move(ours),
        {.entries = 8, .in_capsule_bytes = kInCapsuleBytes, .deadline = platform::Clock::time_point::max()}, set);
    submit_all(*link, commands, result);
    link->poll(replies);
    for (const std::string_view piece : pieces) {
      send_whole(theirs, piece);
      link->poll(replies);
    }
  } catch (const Error& error) {
    result.failure = error.what();
  }
  for (const Reply& reply : replies) result.replies.emplace_back(reply.response.id, reply.response.status());
  result.sent = receive_all(theirs);
  return result;
}

void check_buffers(const Result& result, std::string_view stream) {
  std::array<std::string, kRequests.size()> delivered;
  for (const Pdu& pdu : pdus_in(stream)) {
    const auto id = pdu.as<tcp::TransferPdu>().command_id;
    if (pdu.header.type == PduType::target_data && id < delivered.size()) delivered[id] += pdu.data;
  }
  std::array<bool, kRequests.size()> answered{};
  for (const auto& [id, status] : result.replies) {
    require(id < result.buffers.size() && !std::exchange(answered[id], true), "a reply is to a command in flight");
    if (status != 0 || kRequests[id].opcode != nvme_cmd_read) continue;
    require(delivered[id].starts_with({result.buffers[id].data(), result.buffers[id].size()}),
            "a read that succeeds holds what the target sent, and all of it");
  }
  for (size_t id = 0; id < result.buffers.size(); ++id) {
    require(kRequests[id].opcode != nvme_cmd_write || std::ranges::equal(result.buffers[id], written_by(id)),
            "a write's buffer is only read");
  }
}

void check_sent(const Result& result, const tcp::InitializePdu& greeting) {
  size_t moved = 0;
  for (const Pdu& pdu : pdus_in(result.sent)) {
    require(pdu.is_whole, "the host sends whole PDUs");
    if (pdu.data.empty()) continue;
    require(pdu.header.data_offset % (4 * (greeting.alignment + 1)) == 0, "data is aligned as the target asked");
    if (pdu.header.type == PduType::command) {
      require(pdu.data == written_by(pdu.as<tcp::CommandPdu>().capsule.id), "a capsule holds its write's data");
      continue;
    }
    const auto transfer = pdu.as<tcp::TransferPdu>();
    require(transfer.command_id == kLongWrite && transfer.offset == moved && transfer.length <= greeting.limit &&
                pdu.data == written_by(kLongWrite).substr(moved, transfer.length),
            "the host sends its write's bytes, once, in order and within the target's limit");
    moved += transfer.length;
  }
  require(moved == kRequests[kLongWrite].bytes ||
              std::ranges::count(result.replies, std::pair<uint16_t, nvme::Status>(kLongWrite, 0)) == 0,
          "a write succeeds only once all of it was sent");
}

std::string data_pdu(uint16_t id, uint32_t offset, uint32_t bytes, uint8_t flags, uint8_t alignment = 0) {
  const tcp::Header header = tcp::header_for<tcp::TransferPdu>(PduType::target_data, bytes, alignment, flags);
  return raw(tcp::TransferPdu{header, id, 0, offset, bytes}) +
         std::string(header.data_offset - header.header_bytes, '\0') + std::string(bytes, 'd');
}

std::string response_pdu(uint16_t id, uint16_t status_field = 0) {
  return raw(
      tcp::ResponsePdu{tcp::header_for<tcp::ResponsePdu>(PduType::response), {.id = id, .status_field = status_field}});
}

std::string ready_pdu(uint32_t offset, uint32_t bytes) {
  return raw(
      tcp::TransferPdu{tcp::header_for<tcp::TransferPdu>(PduType::ready_to_transfer), kLongWrite, 7, offset, bytes});
}

// The input has the greeting without its reserved bytes.
constexpr size_t kGreetingBytes = offsetof(tcp::InitializePdu, reserved);

}  // namespace

bool run(std::string_view bytes) {
  Input input(bytes);
  const bool with_long_write = input.take<uint8_t>() % 2 != 0;
  const auto seed = input.take<uint8_t>();
  const auto greeting = Input(input.bytes(kGreetingBytes)).take<tcp::InitializePdu>();
  const std::string_view stream = input.bytes(16 << 10);
  const size_t commands = kLongWrite + (with_long_write ? 1 : 0);

  const Result result = converse(raw(greeting), split(stream, seed), commands);
  check_buffers(result, stream);
  check_sent(result, greeting);
  // An answer that arrives along with the request for its data is rightly refused, so there the split matters.
  if (!with_long_write) {
    require(converse(raw(greeting), {stream}, commands) == result, "the result is the same however the bytes arrive");
  }
  return result.failure.empty() && !result.replies.empty();
}

Strings seeds() {
  const auto start = [](uint8_t with_long_write, uint8_t alignment) {
    const tcp::InitializePdu greeting{.header = tcp::header_for<tcp::InitializePdu>(PduType::initialize_response),
                                      .alignment = alignment,
                                      .limit = 4096};
    return raw(with_long_write) + '\0' + raw(greeting).substr(0, kGreetingBytes);
  };
  return {start(0, 0) + data_pdu(0, 0, 32, tcp::kLastData | tcp::kSuccess) + response_pdu(2) + response_pdu(3),
          start(0, 16) + data_pdu(0, 0, 8, 0, 7) + data_pdu(0, 8, 24, tcp::kLastData) + response_pdu(0),
          start(0, 0) + data_pdu(1, 0, 512, tcp::kLastData) + response_pdu(1) + response_pdu(0, 4),
          start(1, 31) + ready_pdu(0, 100) + ready_pdu(100, 8'900) + response_pdu(kLongWrite)};
}

Strings dictionary() {
  return {response_pdu(0),
          response_pdu(1, 4),
          response_pdu(kLongWrite),
          ready_pdu(0, 9'000),
          data_pdu(0, 0, 4, 0),
          data_pdu(0, 0, 32, tcp::kLastData),
          raw(tcp::TerminationPdu{tcp::header_for<tcp::TerminationPdu>(PduType::target_termination)})};
}

}  // namespace crowfly::fuzz
