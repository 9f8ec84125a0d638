// Sockets. There are no real ones.

#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdarg>
#include <cstring>
#include <utility>

#include "test/simulation/os/libc.h"
#include "test/simulation/os/network.h"

using namespace crowfly::simulation;

namespace {

Port port_in(const sockaddr* address) {
  sockaddr_in internet{};
  std::memcpy(&internet, address, sizeof internet);
  return {static_cast<uint8_t>(ntohl(internet.sin_addr.s_addr)), ntohs(internet.sin_port)};
}

int describe(Port port, sockaddr* address, socklen_t* size) {
  if (address == nullptr) return 0;
  const sockaddr_in internet{AF_INET, htons(port.number), {htonl(0x7F000100 + port.machine)}};
  std::memcpy(address, &internet, sizeof internet);
  *size = sizeof internet;
  return 0;
}

// Moves pieces until one goes only in part.
template <class Move>
ssize_t transfer(int number, std::span<const iovec> pieces, int flags, const Move& move) {
  const auto socket = descriptor_as<Socket>(number);
  maybe_yield();
  ssize_t total = 0;
  for (const iovec& piece : pieces) {
    const std::span bytes(static_cast<std::byte*>(piece.iov_base), piece.iov_len);
    if (bytes.empty()) continue;
    if (total > 0 && socket->error != 0) break;  // The next call reports it.
    ssize_t moved = move(*socket, bytes);
    for (; moved == -EAGAIN && total == 0 && socket->blocks && (flags & MSG_DONTWAIT) == 0;
         moved = move(*socket, bytes)) {
      wait(static_cast<Pollable*>(socket.get()));
    }
    if (moved < 0) return total > 0 ? total : fail_with(static_cast<int>(-moved));
    total += moved;
    if (moved < std::ssize(bytes)) break;
  }
  return total;
}

}  // namespace

extern "C" {

int socket(int family, int type, int) noexcept {
  if (family != AF_INET) return fail_with(EAFNOSUPPORT);
  const auto made = std::make_shared<Socket>();
  made->blocks = (type & SOCK_NONBLOCK) == 0;
  return add_descriptor(made);
}

int bind(int number, const sockaddr* address, socklen_t) noexcept {
  descriptor_as<Socket>(number)->local = port_in(address);
  return 0;
}

int listen(int number, int) noexcept {
  const int result = descriptor_as<Socket>(number)->listen();
  return result == 0 ? 0 : fail_with(-result);
}

// Neither this nor connect() is ever called on a socket that blocks.
int accept4(int number, sockaddr* address, socklen_t* size, int flags) {
  const auto accepted = descriptor_as<Socket>(number)->accept();
  if (!accepted) return fail_with(EAGAIN);
  accepted->blocks = (flags & SOCK_NONBLOCK) == 0;
  describe(accepted->remote, address, size);
  return add_descriptor(accepted);
}

int accept(int number, sockaddr* address, socklen_t* size) { return accept4(number, address, size, 0); }

int connect(int number, const sockaddr* address, socklen_t) {
  descriptor_as<Socket>(number)->connect(port_in(address));
  return fail_with(EINPROGRESS);
}

int shutdown(int number, int how) noexcept {
  descriptor_as<Socket>(number)->shut_down(how != SHUT_WR, how != SHUT_RD);
  return 0;
}

ssize_t sendmsg(int number, const msghdr* message, int flags) {
  return transfer(number, {message->msg_iov, message->msg_iovlen}, flags,
                  [](Socket& socket, std::span<std::byte> bytes) { return socket.send(bytes); });
}

ssize_t recvmsg(int number, msghdr* message, int flags) {
  return transfer(
      number, {message->msg_iov, message->msg_iovlen}, flags,
      [flags](Socket& socket, std::span<std::byte> room) { return socket.receive(room, flags & MSG_PEEK); });
}

ssize_t send(int number, const void* bytes, size_t size, int flags) {
  iovec piece{const_cast<void*>(bytes), size};
  const msghdr message{.msg_iov = &piece, .msg_iovlen = 1};
  return sendmsg(number, &message, flags);
}

ssize_t recv(int number, void* room, size_t size, int flags) {
  iovec piece{room, size};
  msghdr message{.msg_iov = &piece, .msg_iovlen = 1};
  return recvmsg(number, &message, flags);
}

ssize_t sendfile(int number, int file, off_t* offset, size_t size) noexcept {
  if (!find_descriptor(number)) return REAL(sendfile)(number, file, offset, size);
  const auto bytes = std::make_unique_for_overwrite<std::byte[]>(size);
  const ssize_t count = pread(file, bytes.get(), size, *offset);
  const ssize_t sent = count <= 0 ? count : send(number, bytes.get(), count, 0);
  if (sent > 0) *offset += sent;
  return sent;
}

int getsockname(int number, sockaddr* address, socklen_t* size) noexcept {
  return describe(descriptor_as<Socket>(number)->local, address, size);
}

int getpeername(int number, sockaddr* address, socklen_t* size) noexcept {
  return describe(descriptor_as<Socket>(number)->remote, address, size);
}

int setsockopt(int, int, int, const void*, socklen_t) noexcept { return 0; }

int getsockopt(int number, int level, int option, void* value, socklen_t*) noexcept {
  if (level != SOL_SOCKET || option != SO_ERROR) return fail_with(ENOPROTOOPT);
  *static_cast<int*>(value) = std::exchange(descriptor_as<Socket>(number)->error, 0);
  return 0;
}

int ioctl(int number, unsigned long request, ...) noexcept {
  va_list list;
  va_start(list, request);
  void* argument = va_arg(list, void*);
  va_end(list);
  const auto socket = descriptor_as<Socket>(number);
  if (!socket) return REAL(ioctl)(number, request, argument);
  if (request != FIONBIO) return fail_with(ENOTTY);
  socket->blocks = *static_cast<int*>(argument) == 0;
  return 0;
}

}  // extern "C"
