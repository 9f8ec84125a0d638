#pragma once

#include <sys/socket.h>

#include <string>
#include <vector>

#include "platform/descriptor.h"

namespace crowfly::platform {

struct Endpoint {
  sockaddr_storage storage{};
  socklen_t length = 0;

  sockaddr* address() { return reinterpret_cast<sockaddr*>(&storage); }
};

bool is_loopback(const Endpoint& endpoint);

// Throws Error.
std::string ip_address_of(Endpoint endpoint);

// At least one endpoint, the preferred first. Throws Error.
std::vector<Endpoint> resolve(const std::string& host, uint16_t port, Clock::time_point deadline,
                              const std::stop_token& stop = {});

// A non-blocking socket that sends without delay, and that no forked child gets. Throws Error.
Descriptor connect_tcp(Endpoint endpoint, Clock::time_point deadline, const std::stop_token& stop = {});

// The same without the wait, to a Unix socket too. A failure may show only when the socket is used.
Descriptor start_connecting(Endpoint endpoint);

// A non-blocking socket, of any family. Throws Error.
Descriptor listen_tcp(Endpoint endpoint);

uint16_t local_port(int socket);

void send_without_delay(int socket);

}  // namespace crowfly::platform
