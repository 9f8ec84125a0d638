#pragma once

#include <cstdint>
#include <string>

namespace crowfly::client {

struct Endpoint {
  bool tls = false;
  std::string host;  // A name or an IP address, without brackets.
  uint16_t port = 0;
  std::string authority;  // The Host header.

  static Endpoint parse(const std::string& url);  // Throws Error.
  std::string url() const { return (tls ? "https://" : "http://") + authority; }
};

}  // namespace crowfly::client
