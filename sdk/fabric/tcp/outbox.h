#pragma once

#include <array>
#include <cstring>
#include <span>
#include <vector>

#include "sdk/fabric/tcp/pdu.h"

namespace crowfly::fabric::tcp {

// PDUs that wait for room in a socket. Their data is sent from where it lies.
class Outbox {
 public:
  // `unsent` counts the PDU until its last byte is in the socket.
  template <class Pdu>
  void add(const Pdu& pdu, std::span<std::byte> data, uint32_t& unsent) {
    Entry& entry = entries_.emplace_back(Entry{.data = data, .unsent = &unsent});
    static_assert(sizeof pdu <= sizeof entry.head);
    std::memcpy(entry.head.data(), &pdu, sizeof pdu);
    entry.head_bytes = pdu.header.total_bytes - data.size();
    ++unsent;
  }

  bool empty() const { return entries_.empty(); }

  // Sends what the socket takes without blocking, up to a bound. Throws Error.
  void send(int socket);

 private:
  struct Entry {
    // With padding, which is longest when a command's header just exceeds one unit of alignment.
    std::array<std::byte, 2 * sizeof(CommandPdu)> head{};
    size_t head_bytes = 0;
    std::span<std::byte> data;
    uint32_t* unsent = nullptr;
  };

  std::vector<Entry> entries_;  // Unlike a deque, it allocates nothing once it has grown.
  size_t sent_of_first_ = 0;
};

}  // namespace crowfly::fabric::tcp
