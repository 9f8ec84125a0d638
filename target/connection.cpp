#include "target/connection.h"

#include <poll.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "target/admin_commands.h"
#include "target/capabilities.h"

namespace crowfly::target {
namespace {

using tcp::Fault;
using tcp::PduType;

// Up to this size a copy is cheaper than sendfile, and lets several reads share one send.
constexpr size_t kCopiedReadBytes = 16 << 10;
constexpr size_t kWritePieceBytes = 256 << 10;
// Under a rate, small commands share a turn. Otherwise each would wait for a large one of every other connection.
constexpr size_t kTurnBytes = 256 << 10;

struct Violation {
  Fault fault;
  const char* text;
};

void require(bool condition, Fault fault, const char* text) {
  if (!condition) throw Violation{fault, text};
}

// Whether a command's descriptor stands for exactly `bytes`, of which its capsule held all or none.
nvme::Status check_descriptor(const nvme::Sgl& sgl, uint64_t bytes, size_t in_capsule_bytes) {
  if (sgl.type != (in_capsule_bytes > 0 ? nvme::SglType::in_capsule : nvme::SglType::transport)) {
    return NVME_SC_SGL_INVALID_TYPE;
  }
  if (in_capsule_bytes > 0 && sgl.address != 0) return NVME_SC_SGL_INVALID_OFFSET;
  const bool fits =
      sgl.length == bytes && (sgl.key & 0xFF) == 0 && (in_capsule_bytes == 0 || in_capsule_bytes == bytes);
  return fits ? NVME_SC_SUCCESS : NVME_SC_SGL_INVALID_DATA;
}

}  // namespace

Connection::Connection(platform::Descriptor socket, Controllers& controllers, Pacer& pacer)
    : stream_(std::move(socket)), controllers_(controllers), pacer_(pacer) {}

std::string Connection::serve() {
  std::string reason;
  try {
    try {
      initialize();
      for (;;) serve_pdu();
    } catch (const Violation& violation) {
      reason = std::string("it broke the NVMe/TCP protocol with ") + violation.text;
      stream_.put(
          tcp::TerminationPdu{tcp::header_for<tcp::TerminationPdu>(PduType::target_termination), violation.fault});
      stream_.flush();
    }
  } catch (const Stream::Ended&) {  // NOLINT(bugprone-empty-catch): the ordinary end of a connection.
  } catch (const std::exception& error) {
    reason = error.what();
  }
  if (controller_ != nullptr) controllers_.leave(*controller_, connect_.queue_id());
  stream_.cut();
  return reason;
}

void Connection::initialize() {
  tcp::Header header;
  stream_.get(nvme::bytes_of(header));
  require(header.type == PduType::initialize_request, Fault::out_of_sequence, "something other than a greeting");
  const auto request = rest_of<tcp::InitializePdu>(header);
  require(header.total_bytes == sizeof request && request.alignment <= tcp::kMaxAlignment, Fault::invalid_header,
          "a malformed greeting");
  require(request.version == 0, Fault::unsupported_parameter, "an unknown version");
  host_alignment_ = request.alignment;
  stream_.put(tcp::InitializePdu{.header = tcp::header_for<tcp::InitializePdu>(PduType::initialize_response),
                                 .limit = kMaxTransferBytes});
}

void Connection::serve_pdu() {
  if (flusher_) answer_flushes_until_input();
  tcp::Header header;
  stream_.get(nvme::bytes_of(header));
  if (controller_ != nullptr) controller_->last_command.store(platform::Clock::now(), std::memory_order_relaxed);
  if (header.type == PduType::command) return on_command(rest_of<tcp::CommandPdu>(header));
  if (header.type == PduType::host_data) return on_host_data(rest_of<tcp::TransferPdu>(header));
  require(header.type == PduType::host_termination, Fault::invalid_header, "a PDU of an unexpected type");
  throw Stream::Ended{};
}

template <class Pdu>
Pdu Connection::rest_of(const tcp::Header& header) {
  require(header.header_bytes == sizeof(Pdu) && header.total_bytes >= sizeof(Pdu) &&
              (header.flags & tcp::kDigestFlags) == 0,
          Fault::invalid_header, "a malformed PDU header");
  Pdu pdu{.header = header};
  stream_.get(nvme::bytes_of(pdu).subspan(sizeof header));
  return pdu;
}

// Returns how much data the PDU has.
uint32_t Connection::skip_to_data(const tcp::Header& header) {
  if (header.total_bytes == header.header_bytes) return 0;
  require(header.data_offset >= header.header_bytes && header.data_offset <= header.total_bytes, Fault::invalid_header,
          "a data offset outside its PDU");
  stream_.skip(header.data_offset - header.header_bytes);
  return header.total_bytes - header.data_offset;
}

std::span<std::byte> Connection::buffer(size_t bytes) {
  if (buffer_.size() < bytes) buffer_.resize(bytes);
  return std::span(buffer_).first(bytes);
}

void Connection::on_command(const tcp::CommandPdu& pdu) {
  const nvme::Capsule& capsule = pdu.capsule;
  const bool is_io_queue = connect_.queue_id() != 0;
  const uint32_t data_bytes = skip_to_data(pdu.header);
  require(data_bytes <= (is_io_queue ? kInCapsuleBytes : tcp::kAdminInCapsuleBytes), Fault::data_limit_exceeded,
          "too much data in a capsule");
  const std::span<std::byte> data = buffer(data_bytes);
  stream_.get(data);
  queue_head_ = (queue_head_ + 1) % connect_.queue_entries();

  const bool is_connect = capsule.is_fabrics(nvme_fabrics_type_connect);
  if (is_connect != (controller_ == nullptr)) return respond(capsule.id, {NVME_SC_CMD_SEQ_ERROR});
  if ((capsule.flags & 3) != 0) return respond(capsule.id, {NVME_SC_INVALID_FIELD});  // Fused commands.
  if (is_connect) return on_connect(capsule, data);
  if (is_io_queue) return on_io_command(capsule, data);
  on_admin_command(capsule);
}

void Connection::on_connect(const nvme::Capsule& capsule, std::span<const std::byte> data) {
  nvmf_connect_data identity{};
  if (data.size() != sizeof identity || check_descriptor(capsule.sgl, sizeof identity, data.size()) != 0) {
    return respond(capsule.id, {NVME_SC_SGL_INVALID_DATA});
  }
  std::memcpy(&identity, data.data(), sizeof identity);
  const Controllers::Joined joined = controllers_.join(capsule, identity, stream_);
  if (joined.controller != nullptr) {
    controller_ = joined.controller;
    connect_ = capsule;
    queue_head_ = 1;
    awaits_connect_ = false;
  }
  respond(capsule.id, joined.answer);
}

void Connection::on_admin_command(const nvme::Capsule& capsule) {
  if (capsule.opcode == nvme_admin_async_event) return;  // It waits for an event, and this target has none.
  const auto [answer, data] = run_admin_command(capsule, *controller_, controllers_);
  if (data.empty()) return respond(capsule.id, answer);
  if (const nvme::Status status = check_descriptor(capsule.sgl, data.size(), 0)) return respond(capsule.id, {status});
  begin_data(capsule.id, data.size());
  stream_.put_bytes(data);
  end_data(capsule.id);
}

void Connection::on_io_command(const nvme::Capsule& capsule, std::span<const std::byte> data) {
  require(!pending_writes_.contains(capsule.id), Fault::out_of_sequence, "a command id that is in use");
  if (capsule.opcode == nvme_cmd_flush) return on_flush(capsule);
  if (capsule.opcode == nvme_cmd_dsm) return respond(capsule.id, {manage_data_set(capsule, data)});
  if (const nvme::Status status = check_transfer(capsule, data.size())) return respond(capsule.id, {status});
  if (capsule.opcode == nvme_cmd_read) return on_read(capsule);
  on_write(capsule, data);
}

nvme::Status Connection::check_transfer(const nvme::Capsule& capsule, size_t in_capsule_bytes) const {
  const bool is_write = capsule.opcode == nvme_cmd_write;
  if (!is_write && capsule.opcode != nvme_cmd_read) return NVME_SC_INVALID_OPCODE;
  if (capsule.nsid != kNamespaceId) return NVME_SC_INVALID_NS;
  if (is_write && controller_->access != Access::write) return NVME_SC_NS_WRITE_PROTECTED;
  const uint64_t bytes = uint64_t{capsule.block_count()} * volume().block_bytes();
  if (bytes > kMaxTransferBytes || (!is_write && in_capsule_bytes > 0)) return NVME_SC_INVALID_FIELD;
  const uint64_t end = volume().block_count();
  if (capsule.first_block() >= end || capsule.block_count() > end - capsule.first_block()) return NVME_SC_LBA_RANGE;
  return check_descriptor(capsule.sgl, bytes, in_capsule_bytes);
}

// The most ranges that there can be fit a capsule, and hosts put them there.
nvme::Status Connection::manage_data_set(const nvme::Capsule& capsule, std::span<const std::byte> data) {
  if (capsule.nsid != kNamespaceId) return NVME_SC_INVALID_NS;
  if (controller_->access != Access::write) return NVME_SC_NS_WRITE_PROTECTED;
  std::vector<nvme_dsm_range> ranges((capsule.dword10 & 0xFF) + 1);
  if (data.size() != std::span(ranges).size_bytes()) return NVME_SC_SGL_INVALID_DATA;
  if (const nvme::Status status = check_descriptor(capsule.sgl, data.size(), data.size())) return status;
  std::memcpy(ranges.data(), data.data(), data.size());
  const uint64_t end = volume().block_count();
  for (const nvme_dsm_range& range : ranges) {
    if (range.slba > end || range.nlb > end - range.slba) return NVME_SC_LBA_RANGE;
  }
  if ((capsule.dword11 & NVME_DSMGMT_AD) == 0) return NVME_SC_SUCCESS;  // Mere hints.
  stream_.flush();
  for (const nvme_dsm_range& range : ranges) {
    if (const nvme::Status status = volume().deallocate(range)) return status;
  }
  return NVME_SC_SUCCESS;
}

void Connection::on_flush(const nvme::Capsule& capsule) {
  if (capsule.nsid != kNamespaceId && capsule.nsid != NVME_NSID_ALL) return respond(capsule.id, {NVME_SC_INVALID_NS});
  if (!flusher_) flusher_.emplace(volume());
  require(flusher_->unanswered() < connect_.queue_entries(), Fault::out_of_sequence,
          "more commands than its queue holds");
  flusher_->add(capsule.id);
}

void Connection::answer_ended_flushes() {
  for (const auto& [command_id, status] : flusher_->take_ended()) respond(command_id, {status});
}

void Connection::answer_flushes_until_input() {
  while (flusher_->unanswered() > 0) {
    answer_ended_flushes();
    if (flusher_->unanswered() == 0 || stream_.wait_for_input_or(flusher_->descriptor())) return;
  }
}

void Connection::on_read(const nvme::Capsule& capsule) {
  const uint32_t bytes = capsule.sgl.length;
  pace(bytes);
  if (bytes <= kCopiedReadBytes) {
    const std::span<std::byte> data = buffer(bytes);
    if (const nvme::Status status = volume().read(offset_of(capsule), data)) return respond(capsule.id, {status});
    begin_data(capsule.id, bytes);
    stream_.put_bytes(data);
  } else {
    begin_data(capsule.id, bytes);
    stream_.put_file(volume().descriptor(), offset_of(capsule), bytes);
  }
  end_data(capsule.id);
}

void Connection::on_write(const nvme::Capsule& capsule, std::span<const std::byte> data) {
  if (!data.empty()) {
    pace(data.size());
    return finish_write(capsule, volume().write(offset_of(capsule), data));
  }
  require(pending_writes_.size() < connect_.queue_entries(), Fault::out_of_sequence,
          "more commands than its queue holds");
  pending_writes_[capsule.id] = {.capsule = capsule};
  stream_.put(tcp::TransferPdu{.header = tcp::header_for<tcp::TransferPdu>(PduType::ready_to_transfer),
                               .command_id = capsule.id,
                               .tag = capsule.id,
                               .length = static_cast<uint32_t>(capsule.sgl.length)});
}

void Connection::on_host_data(const tcp::TransferPdu& pdu) {
  const auto found = pending_writes_.find(pdu.command_id);
  require(found != pending_writes_.end() && pdu.tag == pdu.command_id, Fault::out_of_sequence,
          "data that was not asked for");
  PendingWrite& write = found->second;
  const uint32_t total_bytes = write.capsule.sgl.length;
  require(pdu.length > 0 && pdu.offset == write.received_bytes && pdu.length <= total_bytes - write.received_bytes,
          Fault::data_out_of_range, "data outside its command's range");
  require(skip_to_data(pdu.header) == pdu.length, Fault::invalid_header, "a data PDU whose lengths disagree");

  for (const uint32_t end = pdu.offset + pdu.length; write.received_bytes < end;) {
    const std::span<std::byte> piece = buffer(std::min<size_t>(kWritePieceBytes, end - write.received_bytes));
    stream_.get(piece);
    pace(piece.size());
    if (write.status == 0) write.status = volume().write(offset_of(write.capsule) + write.received_bytes, piece);
    write.received_bytes += piece.size();
  }
  if (write.received_bytes < total_bytes) return;
  volume().write_behind(offset_of(write.capsule), total_bytes);
  finish_write(write.capsule, write.status);
  pending_writes_.erase(found);
}

void Connection::finish_write(const nvme::Capsule& capsule, nvme::Status status) {
  if (status == 0 && capsule.forces_unit_access()) {
    stream_.flush();  // Answers that are ready need not wait for the disk.
    status = volume().sync();
  }
  respond(capsule.id, {status});
}

void Connection::pace(size_t bytes) {
  if (!pacer_.is_limited()) return;
  unpaced_bytes_ += bytes;
  if (unpaced_bytes_ < kTurnBytes) return;
  const auto until = pacer_.book(std::exchange(unpaced_bytes_, 0), platform::Clock::now());
  while (flusher_ && flusher_->unanswered() > 0 && platform::Clock::now() < until) {
    stream_.flush();
    if (platform::wait_for(flusher_->descriptor(), POLLIN, until)) answer_ended_flushes();
  }
  stream_.pause_until(until);
}

void Connection::begin_data(uint16_t command_id, uint32_t bytes) {
  const uint8_t flags = tcp::kLastData | (connect_.disables_flow_control() ? tcp::kSuccess : 0);
  const tcp::Header header = tcp::header_for<tcp::TransferPdu>(PduType::target_data, bytes, host_alignment_, flags);
  stream_.put(tcp::TransferPdu{.header = header, .command_id = command_id, .length = bytes});
  stream_.put_zeroes(header.data_offset - header.header_bytes);
}

void Connection::end_data(uint16_t command_id) {
  if (!connect_.disables_flow_control()) respond(command_id, {});
}

void Connection::respond(uint16_t command_id, Answer answer) {
  const uint16_t status = answer.status == 0 ? 0 : answer.status | NVME_SC_DNR;
  stream_.put(
      tcp::ResponsePdu{.header = tcp::header_for<tcp::ResponsePdu>(PduType::response),
                       .response = {.result = answer.result,
                                    .queue_head = connect_.disables_flow_control() ? uint16_t{0xFFFF} : queue_head_,
                                    .queue_id = connect_.queue_id(),
                                    .id = command_id,
                                    .status_field = static_cast<uint16_t>(status << 1)}});
}

}  // namespace crowfly::target
