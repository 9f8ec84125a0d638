#include "platform/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <future>
#include <memory>
#include <optional>

#include "platform/error.h"
#include "platform/fork.h"
#include "platform/thread.h"

namespace crowfly::platform {
namespace {

// A fork waits this long for a look-up. One that takes longer is waiting for the network, and holds no lock of libc's.
constexpr std::chrono::milliseconds kBriefLookup{200};

struct Lookup {
  int status = 0;
  std::vector<Endpoint> endpoints;
};

Lookup look_up(const std::string& host, uint16_t port, int flags) {
  const addrinfo hints{.ai_flags = flags | AI_NUMERICSERV, .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  Lookup lookup{.status = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &list)};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(list, freeaddrinfo);
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    Endpoint& endpoint = lookup.endpoints.emplace_back(Endpoint{.length = entry->ai_addrlen});
    std::memcpy(&endpoint.storage, entry->ai_addr, entry->ai_addrlen);
  }
  return lookup;
}

Descriptor open_socket(const Endpoint& endpoint) {
  const NoFork no_fork;
  Descriptor made(socket(endpoint.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                  "cannot make a socket");
  made.withhold();
  // Loopback has no congestion to control, and where BBR is the default its pacing timers take a quarter of the
  // reader's core. Every kernel has Reno, which does not pace. Were it refused, only speed would be lost.
  constexpr std::string_view kUnpaced = "reno";
  if (is_loopback(endpoint)) setsockopt(made.get(), IPPROTO_TCP, TCP_CONGESTION, kUnpaced.data(), kUnpaced.size());
  return made;
}

void enable(int socket, int level, int option) {
  const int on = 1;
  if (setsockopt(socket, level, option, &on, sizeof on) != 0) throw_system_error("cannot set a socket option");
}

}  // namespace

bool is_loopback(const Endpoint& endpoint) {
  if (endpoint.storage.ss_family == AF_UNIX) return false;
  if (endpoint.storage.ss_family == AF_INET6) {
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(&endpoint.storage)->sin6_addr);
  }
  return ntohl(reinterpret_cast<const sockaddr_in*>(&endpoint.storage)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

std::string ip_address_of(Endpoint endpoint) {
  std::array<char, NI_MAXHOST> host{};
  const int status =
      getnameinfo(endpoint.address(), endpoint.length, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  if (status != 0) throw Error(std::string("cannot read an IP address: ") + gai_strerror(status));
  return host.data();
}

std::vector<Endpoint> resolve(const std::string& host, uint16_t port, Clock::time_point deadline,
                              const std::stop_token& stop) {
  std::optional<NoFork> no_fork(std::in_place);
  Lookup lookup = look_up(host, port, AI_NUMERICHOST);
  if (lookup.status == 0) return lookup.endpoints;

  // The resolver takes no deadline, so it runs on a thread that can be left behind.
  const auto promise = std::make_shared<std::promise<Lookup>>();
  std::future<Lookup> answer = promise->get_future();
  const auto answered = std::make_shared<Flag>();
  start_thread("crowfly-resolve", [promise, answered, host, port] {
    promise->set_value(look_up(host, port, 0));
    answered->raise();
  }).detach();
  wait_for(answered->descriptor(), POLLIN, std::min(deadline, Clock::now() + kBriefLookup), stop);
  no_fork.reset();
  if (!wait_for(answered->descriptor(), POLLIN, deadline, stop)) throw Error("timed out resolving " + host);
  lookup = answer.get();
  if (lookup.status != 0) throw Error("cannot resolve " + host + ": " + gai_strerror(lookup.status));
  return lookup.endpoints;
}

Descriptor connect_tcp(Endpoint endpoint, Clock::time_point deadline, const std::stop_token& stop) {
  Descriptor socket = open_socket(endpoint);
  send_without_delay(socket.get());
  int code = ::connect(socket.get(), endpoint.address(), endpoint.length) == 0 ? 0 : errno;
  if (code == EINPROGRESS) {
    socklen_t size = sizeof code;
    if (!wait_for(socket.get(), POLLOUT, deadline, stop)) {
      throw Error("timed out connecting; check the address and route");
    }
    getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &code, &size);
  }
  if (code == ECONNREFUSED) throw Error("connection refused; check that it is running and listens there");
  if (code != 0) throw_system_error("cannot connect", code);
  return socket;
}

Descriptor start_connecting(Endpoint endpoint) {
  Descriptor socket = open_socket(endpoint);
  if (endpoint.storage.ss_family != AF_UNIX) send_without_delay(socket.get());
  if (::connect(socket.get(), endpoint.address(), endpoint.length) != 0 && errno != EINPROGRESS) {
    throw_system_error("cannot connect");
  }
  return socket;
}

Descriptor listen_tcp(Endpoint endpoint) {
  Descriptor socket = open_socket(endpoint);
  enable(socket.get(), SOL_SOCKET, SO_REUSEADDR);
  if (bind(socket.get(), endpoint.address(), endpoint.length) != 0) throw_system_error("cannot bind");
  if (listen(socket.get(), SOMAXCONN) != 0) throw_system_error("cannot listen");
  return socket;
}

uint16_t local_port(int socket) {
  Endpoint own{.length = sizeof own.storage};
  if (getsockname(socket, own.address(), &own.length) != 0) throw_system_error("cannot read a socket's address");
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  sockaddr_in head{};
  std::memcpy(&head, &own.storage, sizeof head);
  return ntohs(head.sin_port);
}

void send_without_delay(int socket) { enable(socket, IPPROTO_TCP, TCP_NODELAY); }

}  // namespace crowfly::platform
