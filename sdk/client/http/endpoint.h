#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace crowfly::client {

struct Endpoint {
  bool tls = false;
  std::string host;  // A name or an IP address, without brackets.
  uint16_t port = 0;
  std::string authority;  // The Host header.

  static Endpoint parse(const std::string& url);  // Throws Error.
  // Of URLs with commas between them: at least one, and none twice. Throws Error.
  static std::vector<Endpoint> parse_list(const std::string& urls);

  bool operator==(const Endpoint&) const = default;
  std::string url() const { return (tls ? "https://" : "http://") + authority; }
};

}  // namespace crowfly::client
