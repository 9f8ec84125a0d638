// What a host sends to the software target, on an admin queue or an I/O queue.

#include <sys/mman.h>
#include <unistd.h>

#include "target/connection.h"
#include "test/fuzz/pdus.h"

namespace crowfly::fuzz {
namespace {

using namespace target;
using platform::Descriptor;
using tcp::PduType;

enum Flag : uint8_t { kReadOnly = 1, kConnected = 2, kIoQueue = 4, kFlowControl = 8, kNotAdmitted = 16 };

constexpr uint32_t kBlockBytes = 512;
constexpr uint16_t kFirstController = 1;
// A packet socket hands over one piece at a time, and the target has room for this much at once.
constexpr size_t kMaxStreamBytes = 12 << 10;
// The answers wait in the socket until the end.
constexpr size_t kMaxReadBytes = 48 << 10;

struct Result {
  std::string answers;
  std::string volume;
  std::string reason;

  bool operator==(const Result&) const = default;
};

nvmf_connect_data identity(uint16_t controller) {
  return {.cntlid = controller, .subsysnqn = "nqn", .hostnqn = "host"};
}

std::string command(nvme::Capsule capsule, std::string_view data = {}, uint32_t transfer_bytes = 0) {
  capsule.sgl.length = data.empty() ? transfer_bytes : data.size();
  capsule.sgl.type = data.empty() ? nvme::SglType::transport : nvme::SglType::in_capsule;
  return raw(tcp::CommandPdu{tcp::header_for<tcp::CommandPdu>(PduType::command, data.size()), capsule}).append(data);
}

std::string greet_and_connect(uint8_t flags) {
  const bool is_io = (flags & kIoQueue) != 0;
  nvme::Capsule connect = nvme::connect_command(is_io ? 1 : 0, 4, 0);
  if ((flags & kFlowControl) != 0) connect.dword11 &= 0xFFFF;
  return raw(tcp::InitializePdu{.header = tcp::header_for<tcp::InitializePdu>(PduType::initialize_request),
                                .alignment = static_cast<uint8_t>(flags >> 5)}) +
         command(connect, raw(identity(is_io ? kFirstController : nvme::kAnyController)));
}

Result serve(const std::vector<std::string_view>& pieces, uint8_t flags) {
  static const Descriptor kFile(memfd_create("volume", 0), "cannot make a file");
  require(pwrite(kFile.get(), pattern().data(), pattern().size(), 0) == std::ssize(pattern()), "the file is filled");
  Access access = (flags & kReadOnly) != 0 ? Access::read : Access::write;
  const Options options{.subsystems = {{"nqn", "/proc/self/fd/" + std::to_string(kFile.get()), kBlockBytes}},
                        .admit = [&access](std::string_view, std::string_view) { return access; }};
  Controllers controllers(options);
  Pacer pacer(0);

  // An enabled controller, for an I/O queue to join.
  Stream admin(Descriptor{});
  Controller& controller =
      *controllers.join(nvme::connect_command(0, 4, 0), identity(nvme::kAnyController), admin).controller;
  controller.configuration = nvme::kEnabledConfiguration;
  if ((flags & kNotAdmitted) != 0) access = Access::none;

  auto sockets = socket_pair(SOCK_SEQPACKET | SOCK_NONBLOCK);
  const int room = 1 << 20;
  setsockopt(sockets.first.get(), SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
  for (const std::string_view piece : pieces) send_whole(sockets.second, piece);
  shutdown(sockets.second.get(), SHUT_WR);
  Result result;
  result.reason = Connection(std::move(sockets.first), controllers, pacer).serve();
  result.answers = receive_all(sockets.second);
  require(controller.queues.size() == 1, "a queue that has ended has left its controller");
  result.volume.resize(pattern().size() + 1);
  result.volume.resize(pread(kFile.get(), result.volume.data(), result.volume.size(), 0));
  return result;
}

std::vector<nvme::Capsule> commands_in(std::string_view stream) {
  std::vector<nvme::Capsule> commands;
  for (const Pdu& pdu : pdus_in(stream)) {
    if (pdu.header.type == PduType::command) commands.push_back(pdu.as<tcp::CommandPdu>().capsule);
  }
  return commands;
}

void check_volume(std::string_view volume, const std::vector<nvme::Capsule>& commands, uint8_t flags) {
  require(volume.size() == pattern().size(), "the file keeps its size");
  for (size_t block = 0; block < volume.size() / kBlockBytes; ++block) {
    if (volume.substr(block * kBlockBytes, kBlockBytes) == pattern().substr(block * kBlockBytes, kBlockBytes)) continue;
    const auto writes_it = [block](const nvme::Capsule& one) {
      return one.opcode == nvme_cmd_write && one.first_block() <= block &&
             block - one.first_block() < one.block_count();
    };
    require((flags & kReadOnly) == 0, "a host that may only read changes nothing");
    require(std::ranges::any_of(commands, writes_it), "a block changes only if a write names it");
  }
}

// Returns whether a command after Connect was carried out.
bool check_answers(const Result& result, const std::vector<nvme::Capsule>& commands) {
  size_t successes = 0;
  const bool has_writes = std::ranges::count(commands, nvme_cmd_write, &nvme::Capsule::opcode) > 0;
  for (const Pdu& pdu : pdus_in(result.answers)) {
    require(pdu.is_whole, "the target sends whole PDUs");
    if (pdu.header.type == PduType::response) {
      const nvme::Response response = pdu.as<tcp::ResponsePdu>().response;
      require(std::ranges::count(commands, response.id, &nvme::Capsule::id) > 0, "a response is to a command");
      if (response.status() == 0) ++successes;
    }
    if (pdu.header.type != PduType::target_data) continue;
    const auto transfer = pdu.as<tcp::TransferPdu>();
    const auto asked_for_it = [&](const nvme::Capsule& one) {
      if (one.id != transfer.command_id || one.sgl.length != pdu.data.size()) return false;
      // Get Log Page has a read's opcode, and as a read this would be far past the end.
      if (one.opcode == nvme_admin_get_log_page && one.dword10 >> 16 == sizeof(nvme_smart_log) / 4 - 1) return true;
      if (one.opcode != nvme_cmd_read) return one.opcode == nvme_admin_identify;
      return one.first_block() < pattern().size() / kBlockBytes &&
             (has_writes || pdu.data == pattern().substr(one.first_block() * kBlockBytes, pdu.data.size()));
    };
    require(std::ranges::any_of(commands, asked_for_it), "data is what a command asked for");
    ++successes;
  }
  return successes > 1;
}

std::string host_data(uint32_t offset, uint32_t bytes) {
  return raw(tcp::TransferPdu{tcp::header_for<tcp::TransferPdu>(PduType::host_data, bytes), 0, 0, offset, bytes}) +
         std::string(bytes, 'w');
}

std::string transfer(nvme_io_opcode opcode, uint64_t first_block, uint32_t blocks, std::string_view data = {}) {
  return command(nvme::transfer_command(opcode, 1, first_block, blocks), data, blocks * kBlockBytes);
}

}  // namespace

bool run(std::string_view bytes) {
  Input input(bytes);
  const auto flags = input.take<uint8_t>();
  const auto seed = input.take<uint8_t>();
  const std::string opening = (flags & kConnected) != 0 ? greet_and_connect(flags) : "";
  const std::string_view rest = input.bytes(kMaxStreamBytes);
  const std::string stream = std::string(opening).append(rest);

  const std::vector<nvme::Capsule> commands = commands_in(stream);
  size_t most_read = 0;
  for (const nvme::Capsule& one : commands) {
    if (!one.sends_data() && one.sgl.length <= pattern().size()) most_read += one.sgl.length;
  }
  if (most_read > kMaxReadBytes) return false;

  const Result result = serve({stream}, flags);
  std::vector<std::string_view> pieces = split(rest, seed);
  if (!opening.empty()) pieces.insert(pieces.begin(), opening);
  Result in_pieces = serve(pieces, flags);
  // A host that ends the connection is not sent the answers that were still waiting to go.
  const auto is_termination = [](const Pdu& pdu) { return pdu.header.type == PduType::host_termination; };
  if (std::ranges::any_of(pdus_in(stream), is_termination)) in_pieces.answers.resize(result.answers.size());
  // A Flush is answered whenever another thread has synced, which may be after the host has left.
  const bool has_flush = std::ranges::count(commands, nvme_cmd_flush, &nvme::Capsule::opcode) > 0;
  require(has_flush || in_pieces == result, "the result is the same however the bytes arrive");
  require(result.reason.empty() || result.reason.starts_with("it broke the NVMe/TCP protocol"),
          "a connection ends only by the host's leave or fault");
  check_volume(result.volume, commands, flags);
  return check_answers(result, commands) && result.reason.empty();
}

Strings seeds() {
  const std::string admin = raw(kConnected) + '\0';
  const std::string enabled = admin + command(nvme::set_property_command(NVME_REG_CC, nvme::kEnabledConfiguration));
  const std::string io = raw<uint8_t>(kConnected | kIoQueue) + '\0';
  const std::string unconnected(2, '\0');
  return {unconnected + greet_and_connect(0) + command(nvme::get_property_command(NVME_REG_VS)),
          unconnected + greet_and_connect(kIoQueue | kFlowControl) + transfer(nvme_cmd_read, 0, 1),
          admin + command(nvme::get_property_command(NVME_REG_CAP)),
          enabled + command(nvme::identify_command(NVME_IDENTIFY_CNS_CTRL, 0), {}, 4096),
          enabled + command(nvme::identify_command(NVME_IDENTIFY_CNS_NS, 1), {}, 4096),
          enabled + command({.opcode = nvme_admin_get_features, .dword10 = NVME_FEAT_FID_KATO}),
          enabled + command(nvme::log_command(NVME_LOG_LID_SMART, sizeof(nvme_smart_log)), {}, sizeof(nvme_smart_log)),
          io + transfer(nvme_cmd_read, 47, 1) + transfer(nvme_cmd_read, 1, 40),
          io + transfer(nvme_cmd_write, 47, 1, std::string(kBlockBytes, 'w')),
          io + transfer(nvme_cmd_write, 3, 1) + host_data(0, 12) + host_data(12, 500),
          io + command({.opcode = nvme_cmd_flush, .nsid = 1}) + transfer(nvme_cmd_read, 0, 1)};
}

Strings dictionary() {
  return {host_data(0, 4), transfer(nvme_cmd_write, 0, 1).substr(0, 64), raw(uint64_t{48}), raw(UINT64_MAX),
          raw(tcp::header_for<tcp::TerminationPdu>(PduType::host_termination))};
}

}  // namespace crowfly::fuzz
