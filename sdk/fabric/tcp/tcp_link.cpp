#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <cstring>

#include "sdk/fabric/command_rules.h"
#include "sdk/fabric/nvme/link.h"
#include "sdk/fabric/tcp/outbox.h"
#include "sdk/fabric/tcp/pdu.h"

namespace crowfly::fabric {
namespace {

using namespace tcp;

// Every header that a target sends after initialization has this size.
constexpr size_t kHeaderBytes = sizeof(TransferPdu);

// What follows the data being received lands here first. Several small reads fit, and little of a large one.
constexpr size_t kStagingBytes = 16 << 10;

// A target on this machine sends whole pages, and some AMD processors copy from those at half speed to an address that
// is less than this far past a page boundary, as malloc's large blocks are. Over a network no offset is worse.
constexpr size_t kSlowSkewBytes = 32;
constexpr size_t kSkewedStepBytes = 256 << 10;  // Stays in the cache for the move.

void require(bool condition, const char* violation) {
  if (!condition) throw Error(std::string("the target broke the NVMe/TCP protocol: ") + violation);
}

// Zero if nothing has arrived.
size_t receive_some(int socket, std::span<std::byte> first, std::span<std::byte> second) {
  std::array<iovec, 2> pieces{{{first.data(), first.size()}, {second.data(), second.size()}}};
  msghdr message{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
  const ssize_t received = recvmsg(socket, &message, 0);
  if (received > 0) return received;
  if (received == 0) throw Error("the target closed the connection");
  if (errno != EAGAIN && errno != EINTR) platform::throw_system_error("the connection was lost");
  return 0;
}

// The same, but it receives `skew` bytes lower in memory and then moves the bytes up. It puts back what was there.
size_t receive_skewed(int socket, std::span<std::byte> first, std::span<std::byte> second, size_t skew) {
  std::byte* lower = first.data() - skew;
  std::array<std::byte, kSlowSkewBytes> borrowed;
  std::memcpy(borrowed.data(), lower, skew);
  const size_t received = receive_some(socket, {lower, first.size()}, second);
  std::memmove(first.data(), lower, std::min(received, first.size()));
  std::memcpy(lower, borrowed.data(), skew);
  return received;
}

InitializePdu initialize(int socket, const LinkRequest& link) {
  const InitializePdu request{.header = header_for<InitializePdu>(PduType::initialize_request)};
  if (::send(socket, &request, sizeof request, MSG_NOSIGNAL) != sizeof request) {
    platform::throw_system_error("the connection was lost");
  }
  InitializePdu answer;
  const std::span<std::byte> bytes = nvme::bytes_of(answer);
  for (size_t have = 0; have < bytes.size();) {
    if (!platform::wait_for(socket, POLLIN, link.deadline, link.stop)) {
      throw Error("timed out waiting for an NVMe/TCP greeting; check the port");
    }
    have += receive_some(socket, bytes.subspan(have), {});
    if (have > 0 && answer.header.type != PduType::initialize_response) {
      throw Error("what listens there does not answer as an NVMe/TCP target; check the port");
    }
  }
  require(answer.header.header_bytes == sizeof answer && answer.header.total_bytes == sizeof answer &&
              answer.alignment <= kMaxAlignment && answer.limit >= 4096 && answer.limit % 4 == 0,
          "a malformed greeting");
  require(answer.version == 0 && answer.digests == 0, "a version or digests that were not offered");
  return answer;
}

class TcpLink final : public Link {
 public:
  TcpLink(platform::Descriptor socket, const LinkRequest& request, platform::PollSet& set)
      : socket_(std::move(socket)),
        agreed_(initialize(socket_.get(), request)),
        in_capsule_bytes_(request.in_capsule_bytes),
        is_local_(platform::is_loopback(request.endpoint)),
        watch_(set, socket_.get()),
        slots_(request.entries - 1) {}

  ~TcpLink() override {
    // A reset drops what is still in the socket, so that abandoned writes do not trickle out later.
    const linger reset{.l_onoff = 1, .l_linger = 0};
    if (std::ranges::any_of(slots_, &Slot::in_flight)) {
      setsockopt(socket_.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    }
  }

  uint32_t entries() const override { return slots_.size() + 1; }
  uint32_t max_transfer_bytes() const override { return kMaxTransferBytes; }

  void send(const nvme::Capsule& capsule, std::span<std::byte> data) override {
    const uint32_t room = capsule.opcode == nvme_admin_fabrics ? kAdminInCapsuleBytes : in_capsule_bytes_;
    const auto inside = capsule.sends_data() && data.size() <= room ? data : std::span<std::byte>();
    Slot& slot = slots_[slot_of(capsule.id)];
    slot = {.id = capsule.id, .in_flight = true, .sends = capsule.sends_data(), .data = data, .moved = inside.size()};

    CommandPdu pdu{header_for<CommandPdu>(PduType::command, inside.size(), agreed_.alignment), capsule};
    pdu.capsule.sgl.length = data.size();
    pdu.capsule.sgl.type = inside.empty() ? nvme::SglType::transport : nvme::SglType::in_capsule;
    outbox_.add(pdu, inside, slot.unsent_pdus);
  }

  bool can_divert_read(uint32_t /*index*/) const override { return true; }

  void divert_read(uint32_t index) override {
    if (!discarded_) discarded_ = std::make_unique_for_overwrite<std::byte[]>(kMaxTransferBytes);
    slots_[index].data = {discarded_.get(), slots_[index].data.size()};
    if (slot_of(incoming_pdu_.command_id) == index) incoming_ = {discarded_.get(), incoming_.size()};
  }

  void poll(std::vector<Reply>& replies) override {
    try {
      outbox_.send(socket_.get());
    } catch (const Error&) {
      receive(replies);  // The target may have answered, or said why, before it hung up.
      throw;
    }
    const bool was_full = !outbox_.empty();
    receive(replies);
    if (!was_full) outbox_.send(socket_.get());
    watch_.include_writable(!outbox_.empty());
  }

 private:
  struct Slot {
    uint16_t id = 0;
    bool in_flight = false;
    bool sends = false;
    bool saw_last_data = false;
    std::span<std::byte> data;
    size_t moved = 0;  // How much of the data has been announced, in either direction.
    uint32_t unsent_pdus = 0;
  };

  // Leaves nothing but part of a header in the staging buffer, so the socket alone says whether there is more to do.
  void receive(std::vector<Reply>& replies) {
    completed_bytes_ = 0;
    for (size_t total = 0; completed_bytes_ < kBytesPerPoll && total < 2 * kBytesPerPoll;) {
      auto direct = padding_bytes_ == 0 ? incoming_ : std::span<std::byte>();
      auto spare = std::span(staging_).subspan(staged_bytes_);
      const size_t skew = direct.empty() ? 0 : slow_skew();
      if (skew > 0 && direct.size() > kSkewedStepBytes) {
        direct = direct.first(kSkewedStepBytes);
        spare = {};
      }
      const size_t received =
          skew > 0 ? receive_skewed(socket_.get(), direct, spare, skew) : receive_some(socket_.get(), direct, spare);
      const size_t landed = std::min(received, direct.size());
      if (landed > 0) took_data(landed, replies);
      staged_bytes_ += received - landed;
      parse_staged(replies);
      if (received < direct.size() + spare.size()) return;
      total += received;
    }
  }

  // Of the incoming data's buffer. Zero if that is not slow, or too little of it lies before the data to borrow.
  size_t slow_skew() const {
    const std::byte* start = slots_[slot_of(incoming_pdu_.command_id)].data.data();
    const size_t skew = reinterpret_cast<uintptr_t>(start) % 4096;
    return is_local_ && skew < kSlowSkewBytes && incoming_.data() >= start + skew ? skew : 0;
  }

  void parse_staged(std::vector<Reply>& replies) {
    std::span<const std::byte> rest(staging_.data(), staged_bytes_);
    while (!rest.empty()) {
      size_t used = kHeaderBytes;
      if (padding_bytes_ > 0) {
        used = std::min(padding_bytes_, rest.size());
        padding_bytes_ -= used;
      } else if (!incoming_.empty()) {
        used = std::min(incoming_.size(), rest.size());
        std::memcpy(incoming_.data(), rest.data(), used);
        took_data(used, replies);
      } else if (rest.size() >= kHeaderBytes) {
        std::array<std::byte, kHeaderBytes> header;
        std::memcpy(header.data(), rest.data(), kHeaderBytes);
        on_header(header, replies);
      } else {
        break;
      }
      rest = rest.subspan(used);
    }
    std::memmove(staging_.data(), rest.data(), rest.size());
    staged_bytes_ = rest.size();
  }

  void on_header(const std::array<std::byte, kHeaderBytes>& bytes, std::vector<Reply>& replies) {
    const auto transfer = std::bit_cast<TransferPdu>(bytes);
    const Header& header = transfer.header;
    require(header.header_bytes == kHeaderBytes && (header.flags & kDigestFlags) == 0, "a malformed PDU header");
    switch (header.type) {
      case PduType::target_data:
        return on_data(transfer);
      case PduType::ready_to_transfer:
        return on_ready_to_transfer(transfer);
      case PduType::response:
        require(header.total_bytes == kHeaderBytes, "a response of the wrong length");
        return finish(std::bit_cast<ResponsePdu>(bytes).response, replies);
      case PduType::target_termination:
        throw Error(fmt::format("the target ended the connection with NVMe/TCP fatal error {}",
                                static_cast<int>(std::bit_cast<TerminationPdu>(bytes).fault)));
      default:
        require(false, "a PDU of an unexpected type");
    }
  }

  void on_data(const TransferPdu& pdu) {
    Slot& slot = slot_in_flight(slots_, pdu.command_id);
    const Header& header = pdu.header;
    require(!slot.sends && slot.unsent_pdus == 0 && !slot.saw_last_data, "data for a command that expects none");
    require(header.data_offset >= kHeaderBytes && header.total_bytes == uint64_t{header.data_offset} + pdu.length,
            "a data PDU whose lengths disagree");
    claim_range(slot, pdu);
    slot.saw_last_data = (header.flags & kLastData) != 0;
    require(slot.saw_last_data || (header.flags & kSuccess) == 0, "success before the last data");
    padding_bytes_ = header.data_offset - kHeaderBytes;
    incoming_ = slot.data.subspan(pdu.offset, pdu.length);
    incoming_pdu_ = pdu;
  }

  void took_data(size_t bytes, std::vector<Reply>& replies) {
    incoming_ = incoming_.subspan(bytes);
    if (incoming_.empty() && (incoming_pdu_.header.flags & kSuccess) != 0) {
      finish({.id = incoming_pdu_.command_id}, replies);
    }
  }

  void on_ready_to_transfer(const TransferPdu& request) {
    Slot& slot = slot_in_flight(slots_, request.command_id);
    require(request.header.total_bytes == kHeaderBytes, "a request for data of the wrong length");
    require(slot.sends && slot.unsent_pdus == 0, "a request for data that is not due");
    claim_range(slot, request);
    for (uint32_t offset = request.offset; offset < slot.moved;) {
      const uint32_t length = std::min<size_t>(agreed_.limit, slot.moved - offset);
      const uint8_t flags = offset + length == slot.moved ? kLastData : 0;
      const TransferPdu pdu{header_for<TransferPdu>(PduType::host_data, length, agreed_.alignment, flags), slot.id,
                            request.tag, offset, length};
      outbox_.add(pdu, slot.data.subspan(offset, length), slot.unsent_pdus);
      offset += length;
    }
  }

  static void claim_range(Slot& slot, const TransferPdu& pdu) {
    require(pdu.length > 0 && uint64_t{pdu.offset} + pdu.length <= slot.data.size(),
            "a transfer outside the command's buffer");
    require(pdu.offset == slot.moved, "a transfer that overlaps another or leaves a gap");
    slot.moved += pdu.length;
  }

  void finish(const nvme::Response& response, std::vector<Reply>& replies) {
    Slot& slot = slot_in_flight(slots_, response.id);
    require(slot.unsent_pdus == 0, "a response to a command that is still being sent");
    require(response.status() != 0 || slot.moved == slot.data.size(), "success after a short transfer");
    slot.in_flight = false;
    if (!slot.sends) completed_bytes_ += slot.moved;
    replies.push_back({.response = response});
  }

  platform::Descriptor socket_;
  const InitializePdu agreed_;
  const uint32_t in_capsule_bytes_;
  const bool is_local_;
  platform::Watch watch_;
  std::vector<Slot> slots_;
  Outbox outbox_;
  std::unique_ptr<std::byte[]> discarded_;  // Where diverted reads land.

  TransferPdu incoming_pdu_;
  size_t padding_bytes_ = 0;       // Still to skip before its data.
  std::span<std::byte> incoming_;  // Where the rest of its data goes.
  size_t completed_bytes_ = 0;
  size_t staged_bytes_ = 0;
  std::array<std::byte, kStagingBytes> staging_;
};

}  // namespace

std::unique_ptr<Link> connect_tcp_link(const LinkRequest& request, platform::PollSet& set) {
  return open_tcp_link(platform::connect_tcp(request.endpoint, request.deadline, request.stop), request, set);
}

std::unique_ptr<Link> open_tcp_link(platform::Descriptor socket, const LinkRequest& request, platform::PollSet& set) {
  return std::make_unique<TcpLink>(std::move(socket), request, set);
}

}  // namespace crowfly::fabric
