#pragma once

// NVMe/TCP spoken by hand, so that tests can say what our host and target never would.

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "platform/socket.h"
#include "sdk/fabric/tcp/pdu.h"
#include "test/sdk/fabric/driver.h"

namespace crowfly::test {

namespace nvme = fabric::nvme;
namespace tcp = fabric::tcp;

template <class Struct>
Struct struct_at(const Bytes& bytes, size_t offset = 0) {
  if (bytes.size() < offset + sizeof(Struct)) throw std::runtime_error("a PDU is missing or too short");
  std::array<std::byte, sizeof(Struct)> copy{};
  std::memcpy(copy.data(), &bytes[offset], copy.size());
  return std::bit_cast<Struct>(copy);
}

template <class Pdu>
Bytes pdu_bytes(Pdu pdu, const Bytes& data = {}) {
  Bytes bytes(sizeof pdu + data.size());
  std::memcpy(bytes.data(), &pdu, sizeof pdu);
  std::ranges::copy(data, bytes.begin() + sizeof pdu);
  return bytes;
}

class RawSocket {
 public:
  explicit RawSocket(platform::Descriptor socket) : socket_(std::move(socket)) {}
  explicit RawSocket(const fabric::Address& address)
      : socket_(platform::connect_tcp(platform::resolve(address.host, address.port, patience())[0], patience())) {}

  int descriptor() const { return socket_.get(); }
  void close() { socket_ = {}; }

  // Stops early if the peer has hung up.
  void send(std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
      wait(POLLOUT);
      const ssize_t sent = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
      if (sent < 0) return;
      bytes = bytes.subspan(sent);
    }
  }

  // The next whole PDU; empty if the peer has hung up.
  Bytes receive() const {
    Bytes pdu(sizeof(tcp::Header));
    if (!fill(pdu)) return {};
    pdu.resize(struct_at<tcp::Header>(pdu).total_bytes);
    return fill(std::span(pdu).subspan(sizeof(tcp::Header))) ? pdu : Bytes();
  }

 private:
  void wait(short events) const {
    if (!platform::wait_for(socket_.get(), events, patience())) throw std::runtime_error("the peer is silent");
  }

  bool fill(std::span<std::byte> bytes) const {
    while (!bytes.empty()) {
      wait(POLLIN);
      const ssize_t received = recv(socket_.get(), bytes.data(), bytes.size(), 0);
      if (received <= 0) return false;
      bytes = bytes.subspan(received);
    }
    return true;
  }

  platform::Descriptor socket_;
};

// One queue of a host that has greeted its target.
class RawHost : public RawSocket {
 public:
  explicit RawHost(const fabric::Address& address, uint8_t alignment = 0) : RawSocket(address), nqn_(address.nqn) {
    send(pdu_bytes(tcp::InitializePdu{.header = tcp::header_for<tcp::InitializePdu>(tcp::PduType::initialize_request),
                                      .alignment = alignment}));
    struct_at<tcp::InitializePdu>(receive());
  }

  // With `data` in the capsule, or else a descriptor for `transfer_bytes`.
  void submit(nvme::Capsule capsule, const Bytes& data = {}, uint32_t transfer_bytes = 0) const {
    capsule.sgl.length = data.empty() ? transfer_bytes : data.size();
    capsule.sgl.type = data.empty() ? nvme::SglType::transport : nvme::SglType::in_capsule;
    send(pdu_bytes(tcp::CommandPdu{tcp::header_for<tcp::CommandPdu>(tcp::PduType::command, data.size()), capsule},
                   data));
  }

  nvme::Response response() const {
    const auto pdu = struct_at<tcp::ResponsePdu>(receive());
    if (pdu.header.type != tcp::PduType::response) throw std::runtime_error("the PDU is not a response");
    return pdu.response;
  }

  nvme::Response ask(const nvme::Capsule& capsule, const Bytes& data = {}, uint32_t transfer_bytes = 0) const {
    submit(capsule, data, transfer_bytes);
    return response();
  }

  // Keeps flow control on, unlike our own host.
  nvme::Response connect(const fabric::Controller& controller, uint16_t queue_id, uint32_t keep_alive_ms = 0) const {
    nvmf_connect_data data{.cntlid = controller.id};
    nqn_.copy(data.subsysnqn, sizeof data.subsysnqn);
    controller.host_nqn.copy(data.hostnqn, sizeof data.hostnqn);
    nvme::Capsule capsule = nvme::connect_command(queue_id, nvme::kAdminEntries, keep_alive_ms);
    capsule.dword11 &= 0xFFFF;
    return ask(capsule, pdu_bytes(data));
  }

 private:
  std::string nqn_;
};

// The fence probe. Its numbers are spelled out, because they are what the Linux target answers.
inline bool is_gone(const fabric::Address& address, const fabric::Controller& controller) {
  const nvme::Response response = RawHost(address).connect(controller, 0xFFFE);
  const auto result = static_cast<uint32_t>(response.result);
  if (response.status() != 0x182 || (result != 0x10010 && result != 0x2a)) {
    throw std::runtime_error("the probe got " + nvme::describe(response.status(), true) + ", " +
                             std::to_string(result));
  }
  return result == 0x10010;
}

// A process connects, forks a child that lives on, and ends without closing anything, as if it were killed.
inline bool controller_goes_with_its_process(const fabric::Address& address, const fabric::Address& over_tcp) {
  const std::string host_nqn = "nqn.2026-01.io.crowfly:parent";
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) platform::throw_system_error("no sockets");
  const platform::Descriptor ours(ends[0], "no socket");
  const pid_t parent = fork();
  if (parent == 0) {
    close(ours.get());
    try {
      const auto queue = fabric::connect(address, {.host_nqn = host_nqn, .keep_alive_timeout = std::chrono::hours(1)});
      uint16_t id = queue->controller().id;
      // The child names the controller, and idles until the test closes its end.
      const bool failed = fork() == 0 && (write(ends[1], &id, sizeof id) < 0 || read(ends[1], &id, sizeof id) < 0);
      _exit(failed ? 1 : 0);
    } catch (const fabric::Error&) {
      _exit(1);
    }
  }
  close(ends[1]);
  fabric::Controller controller{host_nqn};
  const bool connected = read(ours.get(), &controller.id, sizeof controller.id) == sizeof controller.id;
  waitpid(parent, nullptr, 0);
  return connected && eventually([&] { return is_gone(over_tcp, controller); });
}

// The silent controller has twice the timeout of the polled one, so its end shows that keep-alives saved the other.
inline bool keep_alive_saves_only_a_polled_queue(const fabric::Address& address, const fabric::Address& over_tcp,
                                                 std::chrono::milliseconds timeout) {
  const auto polled = fabric::connect(address, {.keep_alive_timeout = timeout});
  const auto silent = fabric::connect(address, {.keep_alive_timeout = 2 * timeout});
  if (is_gone(over_tcp, silent->controller())) return false;
  Completions completions;
  poll_until(*polled, completions, [&] { return is_gone(over_tcp, silent->controller()); });
  read_back(*polled, 0, 4096);
  return !is_gone(over_tcp, polled->controller()) && !await_failure(*silent).empty();
}

}  // namespace crowfly::test
