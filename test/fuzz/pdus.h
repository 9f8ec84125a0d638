#pragma once

// What the fuzzers of NVMe/TCP's two sides share. They talk over socket pairs, so each run is repeatable.

#include <sys/socket.h>

#include <utility>

#include "platform/descriptor.h"
#include "sdk/fabric/tcp/pdu.h"
#include "test/fuzz/fuzzer.h"

namespace crowfly::fuzz {

struct Pdu {
  fabric::tcp::Header header;
  std::string_view bytes;
  std::string_view data;
  bool is_whole = false;

  template <class Struct>
  Struct as() const {
    return Input(bytes).take<Struct>();
  }
};

// Cuts a stream by its length fields alone, up to the first PDU that is not whole.
inline std::vector<Pdu> pdus_in(std::string_view stream) {
  std::vector<Pdu> pdus;
  for (Input input(stream); !input.empty() && (pdus.empty() || pdus.back().is_whole);) {
    Pdu pdu{input.peek<fabric::tcp::Header>()};
    const fabric::tcp::Header& header = pdu.header;
    pdu.bytes = input.bytes(header.total_bytes);
    pdu.is_whole = pdu.bytes.size() == header.total_bytes && header.total_bytes >= sizeof header;
    if (header.total_bytes > header.header_bytes && header.data_offset <= pdu.bytes.size()) {
      pdu.data = pdu.bytes.substr(header.data_offset);
    }
    pdus.push_back(pdu);
  }
  return pdus;
}

inline std::pair<platform::Descriptor, platform::Descriptor> socket_pair(int type) {
  std::array<int, 2> ends{-1, -1};
  socketpair(AF_UNIX, type, 0, ends.data());
  return {platform::Descriptor(ends[0], "cannot make sockets"), platform::Descriptor(ends[1], "cannot make sockets")};
}

inline void send_whole(const platform::Descriptor& socket, std::string_view bytes) {
  const ssize_t sent = send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  require(sent == std::ssize(bytes), "the input fits in the socket");
}

// Until the end, or on a non-blocking socket until there is no more for now.
inline std::string receive_all(const platform::Descriptor& socket) {
  static std::array<char, 256 << 10> buffer;
  std::string all;
  for (;;) {
    const ssize_t received = recv(socket.get(), buffer.data(), buffer.size(), 0);
    if (received > 0) {
      all.append(buffer.data(), received);
    } else if (received == 0 || (errno != EINTR && errno != ECONNRESET)) {
      return all;
    }
  }
}

// 24 KiB in which no two blocks are alike.
inline std::string_view pattern() {
  static const std::string kPattern = [] {
    std::string bytes;
    for (uint32_t word = 0; word < 6 << 10; ++word) bytes += raw(word * 2'654'435'761U);
    return bytes;
  }();
  return kPattern;
}

}  // namespace crowfly::fuzz
